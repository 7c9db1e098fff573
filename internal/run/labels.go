package run

import (
	"regexp"
	"strings"
)

// Questions that a run can be made to answer.
const (
	QuestionDemand     = "expected demand"
	QuestionCapacity   = "capacity"
	QuestionRegression = "regression"
	QuestionOverhead   = "overhead"
)

// ParseQuestion takes a question's name however it is joined.
func ParseQuestion(text string) (string, bool) {
	switch name := strings.NewReplacer("-", " ", "_", " ").Replace(strings.ToLower(text)); name {
	case "demand", QuestionDemand:
		return QuestionDemand, true
	case QuestionCapacity, QuestionRegression, QuestionOverhead:
		return name, true
	}
	return "", false
}

// usualLabels are what a reader needs to trust a figure, and no server tells.
var usualLabels = []string{"gpu", "driver", "quantization", "image", "server_command", "max_num_seqs", "weights_hash"}

// MissingLabels lists the usual labels that are not among these.
func MissingLabels(labels map[string]string) []string {
	missing := []string{}
	for _, name := range usualLabels {
		if labels[name] == "" {
			missing = append(missing, name)
		}
	}
	return missing
}

// LabelKey makes "Max-Num-Seqs" and "max_num_seqs" one label.
func LabelKey(name string) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(name)))
}

// Redacted stands where a secret was taken out.
const Redacted = "REDACTED"

var (
	secretSetting = regexp.MustCompile(`(?i)((?:^|[^\w-])(?:--?[\w-]*?(?:key|token|secret|password)\s+|[\w-]*?(?:key|token|secret|password)["']?\s*[=:]\s*|bearer\s+))(?:"[^"]*"|'[^']*'|\S+)`)
	urlSecrets    = regexp.MustCompile(`(://)[^/\s@]*@|(://[^\s?]*\?)\S+`)
)

// Scrub takes out of a label the credentials that a pasted command or URL can hold.
func Scrub(label string) string {
	label = secretSetting.ReplaceAllString(label, "${1}"+Redacted)
	return urlSecrets.ReplaceAllStringFunc(label, func(match string) string {
		if m := urlSecrets.FindStringSubmatch(match); m[2] != "" {
			return m[2] + Redacted
		}
		return "://" + Redacted + "@"
	})
}
