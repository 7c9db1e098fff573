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

// hideSecrets marks each variable that stands where a command takes a credential, whatever it is called.
func (o *Options) hideSecrets() {
	const probe = "Qx7probe"
	o.Vary = slices.Clone(o.Vary)
	for i, v := range o.Vary {
		for _, command := range o.commands() {
			filled := command.With(func(name string) (string, bool) { return probe, sameName(name, v.Name) }).String()
			if strings.Count(rundir.Scrub(filled), probe) < strings.Count(filled, probe) {
				o.Vary[i].secret = true
				o.Search.Replay.Command = without(v.Values, o.Search.Replay.Command)
			}
		}
	}
}
