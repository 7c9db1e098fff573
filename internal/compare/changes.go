package compare

import (
	"math"
	"slices"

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

// entry returns its metric from the table. It is only for a figure with a statistic.
func (f Figure) entry() *metric.Metric { return metric.ByName(f.Metric) }

// higherIsBetter is false for the counts that a gate can name.
func (f Figure) higherIsBetter() bool { return f.Statistic != "" && f.entry().HigherIsBetter }

// Change is how a figure moved. The intervals are null if too few requests lie
// beyond the percentile to estimate one.
type Change struct {
	Figure
	Pairs int     `json:"pairs"`
	Base  float64 `json:"base"`
	New   float64 `json:"new"`

	// As a share of the base; null if that is zero.
	Change *float64 `json:"change"`
	Low    *float64 `json:"low"`
	High   *float64 `json:"high"`

	// In the metric's own unit.
	Difference     float64  `json:"difference"`
	DifferenceLow  *float64 `json:"difference_low"`
	DifferenceHigh *float64 `json:"difference_high"`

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

// measure holds one series at a time.
func (r *Result) measure(pairs *pairing, gates []Gate) {
	all := figures(pairs, gates)
	changes, done := make([]Change, len(all)), make([]bool, len(all))
	for first, f := range all {
		if done[first] {
			continue
		}
		s := collect(pairs, f)
		for i, same := range all {
			if same.series() != f.series() {
				continue
			}
			done[i] = true
			if s.pairs > 0 {
				r.BlockLength = max(r.BlockLength, s.block)
				changes[i] = r.change(same, s)
			}
		}
	}
	r.Changes, r.ByClass, r.BySource = []Change{}, []Change{}, []Change{}
	for _, c := range changes {
		switch {
		case c.Pairs == 0:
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

func (r *Result) change(f Figure, s *series) Change {
	percentile, _ := stats.ParseStatistic(f.Statistic)
	c := Change{Figure: f, Pairs: s.pairs, Base: s.base.exact(percentile), New: s.next.exact(percentile), lost: s.lost}
	c.Difference = c.New - c.Base
	c.Change = stats.Ratio(c.Difference, c.Base)
	// Repeats of a request say nothing new about the tail of requests.
	independent := max(s.pairs, min(s.base.n/r.Base.Repeats, s.next.n/r.New.Repeats))
	if s.pairs < minBlocks || stats.Thin(percentile, independent) {
		// A request may hold many values, as it does gaps.
		perRequest := float64(independent) / float64(s.pairs)
		c.needed = max(minBlocks, int(math.Ceil(float64(stats.Enough(percentile))/perRequest)))
		return c
	}

	base, next := s.base.thinned, s.next.thinned
	sampler := newResampler(s, r.Base.Repeats, r.New.Repeats)
	near := around(percentile, independent)
	blocks := float64(s.pairs) / float64(s.block)
	var differences, shares []float64
	for range resamples {
		sampler.draw()
		a := base.weighted(near, sampler.pairs, sampler.base)
		b := next.weighted(near, sampler.pairs, sampler.next)
		if math.IsNaN(a) || math.IsNaN(b) {
			continue
		}
		differences = append(differences, b-a)
		if a > 0 {
			shares = append(shares, b/a-1)
		}
	}
	c.DifferenceLow, c.DifferenceHigh = interval(differences, c.Difference, blocks)
	if c.Change != nil {
		c.Low, c.High = interval(shares, *c.Change, blocks)
	}
	return c
}
