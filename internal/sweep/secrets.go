package sweep

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/rundir"
)

// without takes some known secrets out of a text, wherever they stand.
func without(secrets []string, text string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, rundir.Redacted)
		}
	}
	return text
}

// shortestValue keeps a value such as 1 from spoiling every number in a log.
const shortestValue = 4

// secrets are those of a setting's values that no label may show.
func (s *setting) secrets() (values []string) {
	for i, v := range s.variables {
		if v.label(s.values[i]) == rundir.Redacted && len(s.values[i]) >= shortestValue {
			values = append(values, s.values[i])
		}
	}
	return values
}

// hideSecrets marks each variable that stands where a command takes a credential, whatever it is called.
func (o *Options) hideSecrets() {
	o.Vary = slices.Clone(o.Vary)
	for i, v := range o.Vary {
		// Only its value tells --max-num-batched-tokens from a flag that takes keys.
		probe := "7301594"
		if slices.ContainsFunc(v.Values, func(value string) bool { return value != "" && !rundir.IsAmount(value) }) {
			probe = "Qx7probe"
		}
		for _, command := range o.commands() {
			filled := command.With(func(name string) (string, bool) { return probe, sameName(name, v.Name) }).String()
			if strings.Count(rundir.Scrub(filled), probe) < strings.Count(filled, probe) {
				o.Vary[i].secret = true
				o.Search.Replay.Command = without(v.Values, o.Search.Replay.Command)
			}
		}
	}
}
