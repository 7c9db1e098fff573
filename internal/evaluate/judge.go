package evaluate

import (
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

// Judge returns nil if there are no objectives. A failure is a miss. A request
// that was skipped, or cancelled as recorded, is not counted.
func Judge(objectives []Objective, rows *rowtable.Table, seconds float64) *result.Objectives {
	if len(objectives) == 0 {
		return nil
	}
	all := &result.Objectives{Met: true}
	marks := make([]mark, rows.Len())
	for _, o := range objectives {
		v := o.judge(rows, marks)
		all.Met, all.Each = all.Met && v.Met, append(all.Each, v)
	}
	good := 0
	for _, m := range marks {
		if m.failed || m.measured {
			all.Judged++
		}
		if m.measured && !m.failed && !m.missed {
			good++
		}
	}
	if all.Judged > 0 {
		all.Attainment, all.Goodput = stats.Ratio(good, all.Judged), stats.Ratio(float64(good), seconds)
	}
	return all
}

// mark is how a request has fared under the objectives so far.
type mark struct{ failed, measured, missed bool }

// judged leaves out what was not the server's doing.
func judged(r *result.Row) bool {
	return r.Result != result.Skipped && r.Error != result.ReasonAsRecorded && r.Error != result.ReasonHopeless
}

func (o Objective) covers(r *result.Row) bool {
	return (o.scope != "class" || r.Class == o.scopeValue) && (o.scope != "model" || r.Model == o.scopeValue)
}

func (o Objective) judge(rows *rowtable.Table, marks []mark) result.Verdict {
	v := result.Verdict{Objective: o.text, Metric: o.metric, Limit: o.limit}
	all, cursor := o.newPool(rows), rows.Cursor(rowtable.DetailFor(o.metric))
	var own stats.Sample
	good := 0
	for i := range marks {
		r := cursor.Row(i)
		if r == nil || !judged(r) {
			continue
		}
		if marks[i].failed = r.Result != result.Completed; !o.covers(r) {
			continue
		}
		if own = o.values(own[:0], r); len(own) == 0 {
			continue
		}
		v.Covered++
		all.add(own)
		if marks[i].measured = true; o.meets(o.statistic(own)) {
			good++
		} else {
			marks[i].missed = true
		}
	}
	if v.Covered == 0 {
		return v // nothing shows that it was met
	}
	value := all.statistic()
	v.Met, v.Attainment = o.meets(value), stats.Ratio(good, v.Covered)
	v.Thin = stats.Thin(o.percentile, all.n)
	if !math.IsInf(value, 0) {
		v.Value = &value
	}
	return v
}

// values appends a request's samples of the metric; the worst possible if it failed.
func (o Objective) values(s stats.Sample, r *result.Row) stats.Sample {
	failed := r.Result != result.Completed
	switch {
	case o.metric == "errors" && failed:
		s = append(s, 1)
	case o.metric == "errors":
		s = append(s, 0)
	case o.metric != "e2e" && !r.Stream:
	case o.metric == "tok_s" && failed:
		s = append(s, 0)
	case o.metric == "itl" && failed:
		// It weighs as much as the gaps that it should have had.
		for range max(1, r.PlannedOutput-1) {
			s = append(s, math.Inf(1))
		}
	case failed:
		s = append(s, math.Inf(1))
	case o.metric == "ttft":
		s.Add(r.FromSchedule(r.TTFT))
	case o.metric == "e2e":
		s.Add(r.FromSchedule(r.E2E))
	default:
		s = metric.Samples(r, s, o.metric)
	}
	return s
}

func (o Objective) isMean() bool { return o.percentile < 0 || o.metric == "errors" }

func (o Objective) statistic(s stats.Sample) float64 {
	if o.isMean() {
		return s.Sum() / float64(len(s))
	}
	slices.Sort(s)
	return stats.Percentile(s, o.percentile)
}

func (o Objective) meets(value float64) bool {
	if o.metric == "tok_s" {
		return value >= o.limit
	}
	return value <= o.limit
}

// pool keeps only what an objective's statistic needs of all requests' values.
type pool struct {
	objective Objective
	n         int
	sum       float64
	gaps      stats.Counts
	values    stats.Sample
}

func (o Objective) newPool(rows *rowtable.Table) *pool {
	if o.isMean() || o.metric == "itl" {
		return &pool{objective: o}
	}
	return &pool{objective: o, values: newSample(rows)}
}

func (p *pool) add(own stats.Sample) {
	switch p.n += len(own); {
	case p.objective.isMean():
		for _, v := range own {
			p.sum += v
		}
	case p.objective.metric == "itl":
		for _, v := range own {
			p.gaps.Add(float32(v))
		}
	default:
		p.values = append(p.values, own...)
	}
}

func (p *pool) statistic() float64 {
	switch o := p.objective; {
	case o.isMean():
		return p.sum / float64(p.n)
	case o.metric == "itl":
		return p.gaps.Percentile(o.percentile)
	default:
		return o.statistic(p.values)
	}
}
