package rundir

import (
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

// PriceLabel holds what an hour of the deployment costs.
const PriceLabel = "cost_per_hour"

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
