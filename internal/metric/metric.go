// Package metric is the one table of what is measured of each request. Summaries,
// objectives, comparisons, reports and the command line's help all follow from it.
// The entries are in table.go.
package metric

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/replay/result"
)

// Metric is one entry of the table. It needs a Name, a Label, a Unit, Read, and
// one of InLatency and inSummary; the rest are choices.
type Metric struct {
	Name           string // as --slo and --fail-on take it
	Label          string // within a sentence
	Unit           *Unit
	HigherIsBetter bool

	// Read returns a request's value, if it has one.
	Read func(*result.Row) (value float64, ok bool)
	// NeedsGaps is set if the value comes from Row.Gaps, which most passes over the rows leave unread.
	NeedsGaps bool
	// PerGap takes the place of Read: each gap is a value. They are too many to
	// hold, so they are counted.
	PerGap bool
	// StreamsOnly is set if an unstreamed request has no value, and so is not judged even when it fails.
	StreamsOnly bool
	// OfPace is set if it tells how fast tokens came, so that a reply in one lump misses any limit on it.
	OfPace bool
	// OfAllSent has the summary cover failed and cancelled requests too.
	OfAllSent bool

	// InLatency is its field, if the summary also has it for each cache marker.
	InLatency func(*result.Latency) *result.Distribution
	// inSummary is its field otherwise.
	inSummary func(*result.Summary) *result.Distribution

	// Objective lets --slo limit it.
	Objective bool
	// withLag is judged in its place, so that a queue in the client hides nothing.
	withLag *Metric

	// Compared are the statistics that compare lists. With any, --fail-on can gate it.
	Compared []string
	// ComparedByMarker are those that it also lists for each cache marker.
	ComparedByMarker []string

	// Main gives it a chart, and a spread between repeats.
	Main bool
	// ListedByMarker gives it a line for each cache marker in a report's table.
	ListedByMarker bool
	// listed says when it has a line in that table; if nil, when it has values.
	listed func(*result.Summary) bool
	// heading begins that line; if empty, the title and the unit do.
	heading string
}

// Where returns the metrics of All that pass a test.
func Where(test func(*Metric) bool) []*Metric {
	return slices.DeleteFunc(slices.Clone(All), func(m *Metric) bool { return !test(m) })
}

// ForObjectives returns the metrics that --slo takes.
func ForObjectives() []*Metric {
	return append(Where(func(m *Metric) bool { return m.Objective }), Errors)
}

// ForGates returns the metrics that compare lists, and that --fail-on takes with a statistic.
func ForGates() []*Metric {
	return Where(func(m *Metric) bool { return len(m.Compared) > 0 })
}

// Main returns the metrics that have charts and spreads.
func Main() []*Metric {
	return Where(func(m *Metric) bool { return m.Main })
}

// ByName returns nil for a name that is not known, as one in a later release's run can be.
func ByName(name string) *Metric {
	if name == Errors.Name {
		return Errors
	}
	for _, m := range All {
		if m.Name == name {
			return m
		}
	}
	return nil
}

// Names returns the names of some metrics.
func Names(metrics []*Metric) []string {
	names := make([]string, len(metrics))
	for i, m := range metrics {
		names[i] = m.Name
	}
	return names
}

// Key is its name in run.json and requests.csv.
func (m *Metric) Key() string { return m.Name + m.Unit.keySuffix }

// Noun is the label where it stands alone, and so needs no hyphens.
func (m *Metric) Noun() string { return strings.ReplaceAll(m.Label, "-", " ") }

// Title is the noun with a capital.
func (m *Metric) Title() string {
	noun := m.Noun()
	return strings.ToUpper(noun[:1]) + noun[1:]
}

// Heading begins its line in a report's table.
func (m *Metric) Heading() string { return cmp.Or(m.heading, m.Title()+", "+m.Unit.Symbol) }

// Listed reports whether it has a line in the table of a run with this summary.
func (m *Metric) Listed(s *result.Summary) bool {
	if m.listed == nil {
		return m.In(s).Count > 0
	}
	return m.listed(s)
}

// In returns its field in a summary.
func (m *Metric) In(s *result.Summary) *result.Distribution {
	if m.InLatency != nil {
		return m.InLatency(&s.Latency)
	}
	return m.inSummary(s)
}

// Covers reports whether a summary counts a request's values.
func (m *Metric) Covers(r *result.Row) bool {
	if m.OfAllSent {
		return r.Result != result.Skipped
	}
	return r.Result == result.Completed
}

// Append adds a request's values to a sample.
func (m *Metric) Append(s stats.Sample, r *result.Row) stats.Sample {
	if m.PerGap {
		for _, gap := range r.Gaps {
			s = append(s, float64(gap))
		}
		return s
	}
	if value, ok := m.Read(r); ok {
		return append(s, value)
	}
	return s
}

// Judged returns the metric whose values an objective on this one is held to.
func (m *Metric) Judged() *Metric { return cmp.Or(m.withLag, m) }

// Worst is the value that a failed request counts as.
func (m *Metric) Worst() float64 {
	if m.HigherIsBetter {
		return 0
	}
	return math.Inf(1)
}

// Meets reports whether a value is at a limit, or better.
func (m *Metric) Meets(value, limit float64) bool {
	if m.HigherIsBetter {
		return value >= limit
	}
	return value <= limit
}

// Tail names the figure that is usually limited, such as "ttft.p95".
func (m *Metric) Tail() string {
	switch {
	case m == Errors:
		return m.Name
	case m.HigherIsBetter:
		return m.Name + ".p5"
	default:
		return m.Name + ".p95"
	}
}

// Example is an objective on it, such as "ttft.p95<2s".
func (m *Metric) Example() string {
	if m.HigherIsBetter {
		return m.Tail() + ">" + m.Unit.example
	}
	return m.Tail() + "<" + m.Unit.example
}
