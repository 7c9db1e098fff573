package sweep

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/tokentape/tokentape/internal/base/sorting"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

// A figure is one reading from each of a setting's trials.
type figure []reading

func figureOf(trials []*trial, read func(*trial) reading) (f figure) {
	for _, t := range trials {
		f = append(f, read(t))
	}
	return f
}

func (f figure) values() (values []float64) {
	for _, r := range f {
		values = append(values, r.value)
	}
	return values
}

func (f figure) mean() (mean reading) {
	n := float64(len(f))
	for _, r := range f {
		mean = reading{mean.value + r.value/n, mean.low + r.low/n, mean.high + r.high/n}
	}
	return mean
}

const (
	// worthNaming is the least gap that ranks one setting above another, however steady the runs.
	worthNaming = 1.03
	// falseWinner is how often repeats may rank any two of some equal servers apart.
	falseWinner = 0.02
)

// A judge tells settings apart, allowing for how many pairs it is asked about.
type judge struct{ pairs int }

// above reports whether one figure is clearly the higher: in every run, and by more than one
// run's luck, or than the repeats' own spread can explain.
func (j judge) above(a, b figure) bool {
	if slices.Min(a.values()) <= slices.Max(b.values()) || a.mean().value <= worthNaming*b.mean().value {
		return false
	}
	if a.mean().low > b.mean().high {
		return true
	}
	if len(a) < 2 || len(b) < 2 {
		return false
	}
	m, n := float64(len(a)), float64(len(b))
	freedom := m + n - 2
	pooled := ((m-1)*stat.Variance(a.values(), nil) + (n-1)*stat.Variance(b.values(), nil)) / freedom
	bar := distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(1 - falseWinner/2/float64(j.pairs))
	return a.mean().value-b.mean().value > bar*math.Sqrt(pooled*(1/m+1/n))
}

func score(t *trial) reading { return t.score }

// quickness is the inverse of the mean total time, from when each request was due.
func quickness(t *trial) reading {
	if mean := orZero(t.record.Summary.E2EFromSchedule.Mean); mean > 0 {
		return around(1/mean, latencyLuck)
	}
	return reading{}
}

// room reads how well a run did in one of its objectives.
func room(objective int) func(*trial) reading {
	return func(t *trial) reading {
		v := t.record.Objectives.Each[objective]
		switch m := metric.ByName(v.Metric); {
		case v.Value == nil:
			return reading{}
		case m == metric.Errors: // two failures more or less are chance
			few := 2 / float64(v.Covered)
			return reading{1 / (*v.Value + few), 1 / (*v.Value + 2*few), 1 / (*v.Value + few)}
		case m.HigherIsBetter:
			return around(*v.Value, latencyLuck)
		}
		return around(1/max(*v.Value, 1e-3), latencyLuck)
	}
}

// What put a setting below those that rank higher.
const (
	BySkips      = "skips"
	ByObjectives = "objectives"
	ByGoodput    = "goodput"
	ByCapacity   = "capacity"
	ByCost       = "cost"
	ByLatency    = "latency" // only without objectives
)

// beats says by what one entry is clearly the better, cost aside, and is empty for a tie.
func (j judge) beats(a, b *Entry) string {
	above := func(read func(*trial) reading) bool {
		return j.above(figureOf(a.trials, read), figureOf(b.trials, read))
	}
	if a.trials[0].search != nil {
		if above(score) {
			return ByCapacity
		}
		return ""
	}
	objectives := a.trials[0].record.Objectives
	for i := 0; objectives != nil && a.met() && i < len(objectives.Each); i++ {
		missed := slices.ContainsFunc(b.trials, func(t *trial) bool { return !t.record.Objectives.Each[i].Met })
		if missed && above(room(i)) {
			return ByObjectives
		}
	}
	switch {
	case above(score):
		return ByGoodput
	case objectives != nil && !a.met() && !j.above(figureOf(b.trials, score), figureOf(a.trials, score)) && j.missesByLess(a, b):
		return ByObjectives
	case objectives == nil && orZero(a.CostPerHour) == orZero(b.CostPerHour) && above(quickness):
		return ByLatency
	}
	return ""
}

// missesByLess tells apart two that both miss, and may have no goodput at all.
func (j judge) missesByLess(a, b *Entry) (less bool) {
	for i, v := range a.trials[0].record.Objectives.Each {
		own, other := figureOf(a.trials, room(i)), figureOf(b.trials, room(i))
		if !v.Met && j.above(other, own) {
			return false
		}
		less = less || !b.trials[0].record.Objectives.Each[i].Met && j.above(own, other)
	}
	return less
}

// tooLong is the share of the requests that a setting's context had no room for.
func (e *Entry) tooLong() float64 {
	s := e.trials[0].alike
	return float64(s.Skips[result.ReasonTooLong]+s.Clipped) / float64(max(1, s.Scheduled))
}

// turnsAway reports whether a shorter context spared a setting some of another's work.
func (e *Entry) turnsAway(other *Entry) bool {
	context := func(e *Entry) int {
		return *cmp.Or(e.trials[0].record.Contract.Deployment.ContextLength, new(math.MaxInt))
	}
	clips := e.trials[0].alike.Clipped > 0 // what both clip, it clips further
	return context(e) < context(other) && (clips || e.tooLong() > other.tooLong())
}

func (e *Entry) met() bool {
	return !slices.ContainsFunc(e.trials, func(t *trial) bool { return !t.met })
}

// rankEntries puts the best first. Each rank is all that no other of the rest clearly beats,
// and of those the cheapest that meet their objectives.
func rankEntries(rest []*Entry) (ranked []*Entry) {
	j := judge{pairs: max(1, len(rest)*(len(rest)-1)/2)}
	mean := func(e *Entry, read func(*trial) reading) float64 { return figureOf(e.trials, read).mean().value }
	beats := func(a, b *Entry) string {
		switch {
		case b.turnsAway(a): // the longest requests are the hardest, so its figures are flattered
			return BySkips
		case a.turnsAway(b), b.met() && !a.met(): // objectives come before goodput
			return ""
		}
		return j.beats(a, b)
	}
	for len(rest) > 0 {
		top := slices.DeleteFunc(slices.Clone(rest), func(e *Entry) bool {
			return slices.ContainsFunc(rest, func(other *Entry) bool { return beats(other, e) != "" })
		})
		if len(top) == 0 { // they beat each other in a ring
			top = slices.Clone(rest)
		}
		slices.SortStableFunc(top, func(a, b *Entry) int {
			return cmp.Or(sorting.TrueFirst(a.met(), b.met()), cmp.Compare(orZero(a.CostPerHour), orZero(b.CostPerHour)),
				cmp.Compare(math.Round(20*math.Log(mean(b, score))), math.Round(20*math.Log(mean(a, score)))), cmp.Compare(mean(b, quickness), mean(a, quickness)))
		})
		price := orZero(top[0].CostPerHour)
		top = slices.DeleteFunc(top, func(e *Entry) bool { return orZero(e.CostPerHour) != price })
		for _, e := range top {
			e.Rank, e.Tie = new(len(ranked)+1), len(top) > 1
			for _, higher := range slices.Backward(ranked) {
				e.BehindBy = cmp.Or(e.BehindBy, beats(higher, e))
			}
			if len(ranked) > 0 && e.BehindBy == "" {
				if e.BehindBy = ByCost; ranked[len(ranked)-1].met() && !e.met() {
					e.BehindBy = ByObjectives
				}
			}
		}
		ranked = append(ranked, top...)
		rest = slices.DeleteFunc(slices.Clone(rest), func(e *Entry) bool { return slices.Contains(top, e) })
	}
	return ranked
}
