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
	return &judgeGroups(objectives, rows, seconds, oneGroup(rows))[0]
}

// judgeGroups judges each group as if it were the whole run.
func judgeGroups(objectives []Objective, rows *rowtable.Table, seconds float64, groups Groups) []result.Objectives {
	all := slices.Repeat([]result.Objectives{{Met: true}}, len(groups.Sizes))
	marks := make([]mark, rows.Len())
	for _, o := range objectives {
		for group, v := range o.judge(rows, marks, groups) {
			all[group].Met = all[group].Met && v.Met
			all[group].Each = append(all[group].Each, v)
		}
	}
	good := make([]int, len(all))
	for _, m := range marks {
		if m.failed || m.measured {
			all[m.group].Judged++
		}
		if m.measured && !m.failed && !m.missed {
			good[m.group]++
		}
	}
	for group := range all {
		if g := &all[group]; g.Judged > 0 {
			g.Attainment = stats.Ratio(good[group], g.Judged)
			g.Goodput = stats.Ratio(float64(good[group]), seconds)
		}
	}
	return all
}

// mark is how a request has fared under the objectives so far.
type mark struct {
	failed, measured, missed bool
	group                    uint8
}

// judged leaves out what was not the server's doing.
func judged(r *result.Row) bool {
	return r.Result != result.Skipped && r.Error != result.ReasonAsRecorded && r.Error != result.ReasonHopeless && !isShortage(r.Error)
}

func (o Objective) covers(r *result.Row) bool {
	switch o.scope {
	case "class":
		return r.Class == o.scopeValue
	case "source":
		return r.Source == o.scopeValue
	case "model":
		return r.Model == o.scopeValue
	default:
		return true
	}
}

func (o Objective) judge(rows *rowtable.Table, marks []mark, groups Groups) (verdicts []result.Verdict) {
	var pools []*pool
	for _, size := range groups.Sizes {
		pools = append(pools, o.newPool(size))
	}
	cursor := rows.Cursor(rowtable.DetailFor(o.metric))
	var own stats.Sample
	for i := range marks {
		r := cursor.Row(i)
		if r == nil || !judged(r) {
			continue
		}
		m := &marks[i]
		m.failed, m.group = r.Result != result.Completed, uint8(groups.Of(r))
		if !o.covers(r) {
			continue
		}
		own = o.values(own[:0], r)
		if len(own) == 0 {
			continue
		}
		p := pools[m.group]
		p.covered++
		if o.lumped(r) {
			p.lumped++
		}
		p.add(own)
		m.measured = true
		if o.meets(o.statistic(own)) {
			p.good++
		} else {
			m.missed = true
		}
	}
	for _, p := range pools {
		verdicts = append(verdicts, p.verdict())
	}
	return verdicts
}

func (p *pool) verdict() result.Verdict {
	o := p.objective
	v := result.Verdict{Objective: o.text, Metric: o.metric.Name, Limit: o.limit, Covered: p.covered, Lumped: p.lumped}
	if v.Covered == 0 {
		return v // nothing shows that it was met
	}
	value := p.statistic()
	v.Met = o.meets(value)
	v.Attainment = stats.Ratio(p.good, v.Covered)
	v.Thin = stats.Thin(o.percentile, p.n)
	if !math.IsInf(value, 0) {
		v.Value = &value
	}
	return v
}

// lumped reports whether a reply came in a way that hides what the objective limits.
func (o Objective) lumped(r *result.Row) bool { return o.metric.OfPace && r.Lumped }

// values appends a request's samples of the metric; the worst possible if it failed or was lumped.
func (o Objective) values(s stats.Sample, r *result.Row) stats.Sample {
	m, failed := o.metric, r.Result != result.Completed || o.lumped(r)
	switch {
	case m == metric.Errors && failed:
		return append(s, 1)
	case m == metric.Errors:
		return append(s, 0)
	case m.StreamsOnly && !r.Stream:
		return s
	case failed && m.PerGap:
		// It weighs as much as the gaps that it should have had.
		for range max(1, r.PlannedOutput-1) {
			s = append(s, m.Worst())
		}
		return s
	case failed:
		return append(s, m.Worst())
	default:
		return m.Judged().Append(s, r)
	}
}

func (o Objective) isMean() bool { return o.percentile < 0 || o.metric == metric.Errors }

func (o Objective) statistic(s stats.Sample) float64 {
	if o.isMean() {
		return s.Sum() / float64(len(s))
	}
	slices.Sort(s)
	return stats.Percentile(s, o.percentile)
}

func (o Objective) meets(value float64) bool { return o.metric.Meets(value, o.limit) }

// pool keeps only what an objective's statistic needs of all requests' values.
type pool struct {
	objective             Objective
	covered, lumped, good int // requests

	n      int
	sum    float64
	gaps   stats.Counts
	values stats.Sample
}

func (o Objective) newPool(size int) *pool {
	if o.isMean() || o.metric.PerGap {
		return &pool{objective: o}
	}
	return &pool{objective: o, values: make(stats.Sample, 0, size)}
}

func (p *pool) add(own stats.Sample) {
	p.n += len(own)
	switch {
	case p.objective.isMean():
		for _, v := range own {
			p.sum += v
		}
	case p.objective.metric.PerGap:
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
	case o.metric.PerGap:
		return p.gaps.Percentile(o.percentile)
	default:
		return o.statistic(p.values)
	}
}
