package evaluate

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/words"
)

// Objective is a limit such as "ttft.p95<2s" or "errors<1%",
// optionally for one class, source or model: "class=chat:ttft.p95<2s".
type Objective struct {
	text       string
	scope      string // "class", "source", "model" or empty
	scopeValue string
	metric     *metric.Metric
	percentile float64 // negative for the mean
	limit      float64 // in the metric's unit
}

var objectiveForm = regexp.MustCompile(`^(?:(class|source|model)=(.+):)?\s*` + // the scope and its name
	`(` + strings.Join(metric.Names(metric.ForObjectives()), "|") + `)` +
	`(?:\.(mean|max|min|p\d+(?:\.\d+)?))?\s*` + // the statistic
	`([<>])=?\s*(\S+)$`) // the direction and the limit

// ObjectiveMetrics lists, for help and errors, the metrics that an objective can limit.
func ObjectiveMetrics() string { return words.List(metric.Names(metric.ForObjectives())) }

// ParseObjective reads an objective. A value at the limit meets it.
func ParseObjective(text string) (Objective, error) {
	text = strings.TrimSpace(text)
	fail := func(format string, args ...any) (Objective, error) {
		return Objective{}, fmt.Errorf("%q: %s", text, fmt.Sprintf(format, args...))
	}
	part := objectiveForm.FindStringSubmatch(text)
	if part == nil {
		return fail("write it like '%s', in quotes; the metrics are %s", metric.TTFT.Example(), ObjectiveMetrics())
	}
	m, statistic, isFloor, limit := metric.ByName(part[3]), part[4], part[5] == ">", part[6]
	switch {
	case isFloor && !m.HigherIsBetter:
		return fail("%s takes a ceiling, so write it with <, like '%s'", m.Name, m.Example())
	case !isFloor && m.HigherIsBetter:
		return fail("%s takes a floor, so write it with >, like '%s'", m.Name, m.Example())
	case statistic != "" && m == metric.Errors:
		return fail("%s takes no statistic; write it like '%s'", m.Name, m.Example())
	case statistic == "" && m != metric.Errors:
		return fail("%s needs a percentile or .mean, like '%s'", m.Name, m.Example())
	}
	percentile, ok := stats.ParseStatistic(statistic)
	if !ok && statistic != "" {
		return fail("a percentile is at most p100; write p99.9 or p999 for the tail")
	}
	value, err := m.ParseLimit(limit)
	if err != nil {
		return fail("%v", err)
	}
	return Objective{text: text, scope: part[1], scopeValue: part[2], metric: m, percentile: percentile, limit: value}, nil
}

// String returns the objective as it was written.
func (o Objective) String() string { return o.text }

// Scope returns "class", "source" or "model" and its name, if the objective is limited to one.
func (o Objective) Scope() (kind, name string) { return o.scope, o.scopeValue }

// Figure returns what the objective limits. The percentile is negative for the mean.
func (o Objective) Figure() (m *metric.Metric, percentile float64) { return o.metric, o.percentile }

// NeedsGaps reports whether the objective is about the times between a reply's tokens.
func (o Objective) NeedsGaps() bool { return o.metric.PerGap }

// Eased returns the objective for a server that is taken to be so many times as quick. Errors stay as they are.
func (o Objective) Eased(factor float64) Objective {
	switch {
	case o.metric == metric.Errors:
	case o.metric.HigherIsBetter:
		o.limit /= factor
	default:
		o.limit *= factor
	}
	return o
}
