package compare

import (
	"math"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/metric"
)

// Figure names a statistic of a metric, over all pairs or those of one cache marker, class or source.
type Figure struct {
	Metric    string `json:"metric"`
	Statistic string `json:"statistic"`
	Cache     string `json:"cache,omitempty"`
	Class     string `json:"class,omitempty"`
	Source    string `json:"source,omitempty"`
}

// series is the figure without its statistic: those that share one are of the same values.
func (f Figure) series() Figure {
	f.Statistic = ""
	return f
}

func (f Figure) ofAll() bool { return f.Cache == "" && f.Class == "" && f.Source == "" }

func (f Figure) String() string {
	if f.Statistic == "" {
		return f.Metric
	}
	name := strings.TrimSpace(f.Cache + " " + f.entry().Label + " " + f.Statistic)
	switch {
	case f.Class != "":
		return name + " of class " + f.Class
	case f.Source != "":
		return name + " of source " + f.Source
	}
	return name
}

// entry returns its metric from the table. It is only for a figure with a statistic.
func (f Figure) entry() *metric.Metric { return metric.ByName(f.Metric) }

// higherIsBetter is false for the counts that a gate can name.
func (f Figure) higherIsBetter() bool { return f.Statistic != "" && f.entry().HigherIsBetter }

// Change is how a figure moved. The intervals are null if too few requests lie
// beyond the percentile to estimate one.
type Change struct {
	Figure
	// Pairs is zero if the sides are unpaired. The next two count the requests behind each figure.
	Pairs        int `json:"pairs"`
	BaseRequests int `json:"base_requests"`
	NewRequests  int `json:"new_requests"`

	Base float64 `json:"base"`
	New  float64 `json:"new"`

	// As a share of the base; null if that is zero.
	Change *float64 `json:"change"`
	Low    *float64 `json:"low"`
	High   *float64 `json:"high"`

	// In the metric's own unit.
	Difference     float64  `json:"difference"`
	DifferenceLow  *float64 `json:"difference_low"`
	DifferenceHigh *float64 `json:"difference_high"`

	// Clear is set if the whole interval is beyond what equal deployments differ by.
	Clear bool `json:"clear"`

	needed int // pairs for an interval, if there are too few
	lost   int // as in series
}

// Worse returns the change and its interval with the sign that makes positive
// mean worse, as a share or in the metric's unit.
func (c Change) Worse(absolute bool) (estimate, low, high *float64) {
	estimate, low, high = c.Change, c.Low, c.High
	if absolute {
		estimate, low, high = &c.Difference, c.DifferenceLow, c.DifferenceHigh
	}
	if !c.higherIsBetter() {
		return estimate, low, high
	}
	negated := func(v *float64) *float64 {
		if v == nil {
			return nil
		}
		return new(-*v)
	}
	return negated(estimate), negated(high), negated(low)
}

// figures are those that every comparison lists, and any others that a gate names.
func figures(pairs *pairing, gates []Gate) []Figure {
	var all []Figure
	for _, m := range metric.ForGates() {
		for _, statistic := range m.Compared {
			all = append(all, Figure{Metric: m.Name, Statistic: statistic})
		}
		for _, marker := range markers {
			for _, statistic := range m.ComparedByMarker {
				all = append(all, Figure{Metric: m.Name, Statistic: statistic, Cache: marker})
			}
		}
	}
	for _, class := range pairs.classes.listed() {
		all = appendGroup(all, Figure{Class: class})
	}
	for _, source := range pairs.sources.listed() {
		all = appendGroup(all, Figure{Source: source})
	}
	for _, g := range gates {
		if g.Statistic != "" && !slices.Contains(all, g.Figure) {
			all = append(all, g.Figure)
		}
	}
	return all
}

func appendGroup(all []Figure, group Figure) []Figure {
	for _, m := range metric.Where(func(m *metric.Metric) bool { return m.ListedByMarker }) {
		for _, statistic := range []string{"p50", "p95"} {
			group.Metric, group.Statistic = m.Name, statistic
			all = append(all, group)
		}
	}
	return all
}

// measure holds one metric's values at a time. It takes the pairing of both sides, or one for each.
func (r *Result) measure(gates []Gate, pairings ...*pairing) {
	all := figures(pairings[len(pairings)-1], gates)
	changes, done := make([]Change, len(all)), make([]bool, len(all))
	for first, f := range all {
		if done[first] {
			continue
		}
		s := gather(f, pairings...)
		for i, same := range all {
			if same.series() != f.series() {
				continue
			}
			done[i] = true
			if s.requests() > 0 {
				r.BlockLength = max(r.BlockLength, s.base.block, s.next.block)
				changes[i] = r.change(same, s)
			}
		}
	}
	r.Changes, r.ByClass, r.BySource = []Change{}, []Change{}, []Change{}
	for _, c := range changes {
		switch {
		case c.requests() == 0:
		case c.Class != "":
			r.ByClass = append(r.ByClass, c)
		case c.Source != "":
			r.BySource = append(r.BySource, c)
		default:
			r.Changes = append(r.Changes, c)
		}
	}
}

func (r *Result) allChanges() []Change { return slices.Concat(r.Changes, r.ByClass, r.BySource) }

func (r *Result) find(f Figure) (Change, bool) {
	for _, c := range r.allChanges() {
		if c.Figure == f {
			return c, true
		}
	}
	return Change{}, false
}

// requests is how many the figure rests on, on the side that has fewer.
func (c Change) requests() int { return min(c.BaseRequests, c.NewRequests) }

func (r *Result) change(f Figure, s samples) Change {
	percentile, _ := stats.ParseStatistic(f.Statistic)
	base, next := s.observations()
	c := Change{Figure: f, BaseRequests: s.base.pairs, NewRequests: s.next.pairs, Base: base.exact(percentile), New: next.exact(percentile)}
	c.Difference = c.New - c.Base
	c.Change = stats.Ratio(c.Difference, c.Base)
	if s.paired() {
		c.Pairs, c.lost = s.base.pairs, s.base.lost
	}
	// Repeats of a request say nothing new about the tail of requests.
	independent := max(s.requests(), min(base.n/r.Base.Repeats, next.n/r.New.Repeats))
	if s.requests() < minBlocks || stats.Thin(percentile, independent) {
		// A request may hold many values, as it does gaps.
		perRequest := float64(independent) / float64(s.requests())
		c.needed = max(minBlocks, int(math.Ceil(float64(stats.Enough(percentile))/perRequest)))
		return c
	}

	before := newResampler(s.base, 0, r.Base.Repeats, r.New.Repeats)
	after := before
	if !s.paired() {
		after = newResampler(s.next, 1, r.Base.Repeats, r.New.Repeats)
	}
	near := around(percentile, independent)
	var differences, shares []float64
	for range resamples {
		if before.draw(); after != before {
			after.draw()
		}
		a := base.thinned.weighted(near, before.pairs, before.base)
		b := next.thinned.weighted(near, after.pairs, after.next)
		if math.IsNaN(a) || math.IsNaN(b) {
			continue
		}
		differences = append(differences, b-a)
		if a > 0 {
			shares = append(shares, b/a-1)
		}
	}
	c.DifferenceLow, c.DifferenceHigh = interval(differences, c.Difference, s.blocks(percentile))
	if c.Change != nil {
		c.Low, c.High = interval(shares, *c.Change, s.blocks(percentile))
	}
	c.Clear = c.beyondNoise(r.repeated())
	return c
}
