package compare

import (
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
)

// Figure names a statistic of a metric, over all pairs or those of one cache marker.
type Figure struct {
	Metric    string `json:"metric"`
	Statistic string `json:"statistic"`
	Cache     string `json:"cache,omitempty"`
}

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
}

// Worse returns the change and its interval with the sign that makes positive
// mean worse, as a share or in the metric's unit.
func (c Change) Worse(absolute bool) (estimate, low, high *float64) {
	estimate, low, high = c.Change, c.Low, c.High
	if absolute {
		estimate, low, high = &c.Difference, c.DifferenceLow, c.DifferenceHigh
	}
	if c.Metric != "tok_s" {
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

func figures(gates []Gate) []Figure {
	var all []Figure
	for _, metric := range []string{"ttft", "tpot", "itl", "e2e", "tok_s", "wait"} {
		statistics := []string{"mean", "p50", "p95", "p99"}
		if metric == "tok_s" || metric == "wait" {
			statistics = statistics[:2]
		}
		for _, statistic := range statistics {
			all = append(all, Figure{metric, statistic, ""})
		}
		if metric == "ttft" {
			for _, marker := range markers {
				all = append(all, Figure{metric, "p50", marker}, Figure{metric, "p95", marker})
			}
		}
	}
	for _, g := range gates {
		if g.Statistic != "" && !slices.Contains(all, g.Figure) {
			all = append(all, g.Figure)
		}
	}
	return all
}

// measure holds one series at a time.
func (r *Result) measure(pairs *pairing, gates []Gate) {
	all := figures(gates)
	changes, done := make([]Change, len(all)), make([]bool, len(all))
	for first, f := range all {
		if done[first] {
			continue
		}
		s := collect(pairs, f.Metric, f.Cache)
		for i, same := range all {
			if same.Metric != f.Metric || same.Cache != f.Cache {
				continue
			}
			if done[i] = true; s.pairs > 0 {
				r.BlockLength, changes[i] = max(r.BlockLength, s.block), r.change(same, s)
			}
		}
	}
	r.Changes = slices.DeleteFunc(changes, func(c Change) bool { return c.Pairs == 0 })
}

func (r *Result) change(f Figure, s *series) Change {
	percentile, _ := stats.ParseStatistic(f.Statistic)
	c := Change{Figure: f, Pairs: s.pairs, Base: s.base.exact(percentile), New: s.next.exact(percentile)}
	c.Difference = c.New - c.Base
	c.Change = stats.Ratio(c.Difference, c.Base)
	// Repeats of a request say nothing new about the tail of requests.
	independent := min(s.base.n/r.Base.Repeats, s.next.n/r.New.Repeats)
	if s.pairs < minBlocks || stats.Thin(percentile, max(independent, s.pairs)) {
		return c
	}

	base, next := s.base.thinned, s.next.thinned
	sampler := newResampler(s, r.Base.Repeats, r.New.Repeats)
	near, blocks := around(percentile, max(independent, s.pairs)), float64(s.pairs)/float64(s.block)
	var differences, shares []float64
	for range resamples {
		sampler.draw()
		a, b := base.weighted(near, sampler.pairs, sampler.base), next.weighted(near, sampler.pairs, sampler.next)
		if math.IsNaN(a + b) {
			continue
		}
		if differences = append(differences, b-a); a > 0 {
			shares = append(shares, b/a-1)
		}
	}
	c.DifferenceLow, c.DifferenceHigh = interval(differences, c.Difference, blocks)
	if c.Change != nil {
		c.Low, c.High = interval(shares, *c.Change, blocks)
	}
	return c
}
