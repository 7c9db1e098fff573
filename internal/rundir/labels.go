package rundir

import (
	"regexp"
	"strings"

	"github.com/tokentape/tokentape/replay/result"
)

// ParseQuestion takes a question's name however it is joined.
func ParseQuestion(text string) (string, bool) {
	switch name := strings.NewReplacer("-", " ", "_", " ").Replace(strings.ToLower(text)); name {
	case "demand", result.QuestionDemand:
		return result.QuestionDemand, true
	case result.QuestionCapacity, result.QuestionRegression, result.QuestionOverhead:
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

const (
	secretName  = `[\w-]*?(?:keys?|token|secret|passw(?:or)?d|credentials?|authorization|cookie)`
	secretValue = `(?:"[^"]*"|'[^']*'|\S+)`
	between     = `(?:\s*\n\s*- |[\s,\\]+)` // two arguments, in a shell, JSON or YAML
)

var (
	isSecretName = regexp.MustCompile(`(?i)^` + secretName + `$`)
	// Each keeps its first group and loses the rest.
	secretForms = []*regexp.Regexp{
		// A header's value runs to its closing quote.
		regexp.MustCompile(`(?i)((?:authorization|cookie)["']?\s*[=:]\s*["']?)[^"'\n]+`),
		// A flag in a shell or in a list of arguments. vLLM's --api-key takes several.
		regexp.MustCompile(`(?i)((?:^|[^\w-])--?` + secretName + `["']?` + between + `)` + secretValue + `(?:` + between + `["']?[^-\s"',\\]\S*)*`),
		regexp.MustCompile(`(?i)(` + secretName + `["']?\s*[=:]\s*|\bbearer\s+)` + secretValue),
		// Keys that announce themselves.
		regexp.MustCompile(`()\b(?:hf_[A-Za-z0-9]{20,}|(?:sk|nvapi)-[\w-]{16,}|gh[pousr]_\w{20,})`),
	}
	urlUser  = regexp.MustCompile(`://[^/\s]*@`)
	urlQuery = regexp.MustCompile(`(://[^\s?]*\?)\S+`)
)

// IsSecretLabel reports whether a label's name says that its value is a credential.
func IsSecretLabel(name string) bool { return isSecretName.MatchString(LabelKey(name)) }

// Scrub takes out of a label the credentials that a pasted command or URL can hold.
func Scrub(label string) string {
	label = urlQuery.ReplaceAllString(urlUser.ReplaceAllString(label, "://"+Redacted+"@"), "${1}"+Redacted)
	for _, form := range secretForms {
		label = form.ReplaceAllString(label, "${1}"+Redacted)
	}
	return label
}
