package evaluate

import (
	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

func latencyOf(l *result.Latency, name string) *result.Distribution {
	return map[string]*result.Distribution{"ttft": &l.TTFT, "tpot": &l.TPOT, "e2e": &l.E2E, "tok_s": &l.TokensPerSecond}[name]
}

// addLatency describes all completed requests and those of each marker, given how many each has.
func addLatency(s *result.Summary, rows *rowtable.Table, sizes map[string]int) {
	type group struct {
		result.Latency
		samples [2]stats.Sample
		gaps    stats.Counts
	}
	groups := map[string]*group{}
	for marker, size := range sizes {
		groups[marker] = &group{samples: [2]stats.Sample{make(stats.Sample, 0, size), make(stats.Sample, 0, size)}}
	}
	each := func(detail rowtable.Detail, add func(*group, *result.Row)) {
		for r := range rows.Scan(detail) {
			if r.Result == result.Completed {
				add(groups[s.Marker(r)], r)
			}
		}
	}

	whole := make(stats.Sample, 0, s.Completed)
	for _, metrics := range [][2]string{{"ttft", "tpot"}, {"e2e", "tok_s"}} {
		each(rowtable.WithoutGaps, func(g *group, r *result.Row) {
			for i, name := range metrics {
				g.samples[i] = metric.Samples(r, g.samples[i], name)
			}
		})
		for i, name := range metrics {
			for _, g := range groups {
				*latencyOf(&g.Latency, name) = result.Distribution(g.samples[i].Describe())
				whole, g.samples[i] = append(whole, g.samples[i]...), g.samples[i][:0]
			}
			*latencyOf(&s.Latency, name), whole = result.Distribution(whole.Describe()), whole[:0]
		}
	}

	for _, g := range groups {
		g.samples = [2]stats.Sample{}
	}
	each(rowtable.WithGaps, func(g *group, r *result.Row) { g.gaps.Add(r.Gaps...) })
	var gaps stats.Counts
	s.ByCache = map[string]result.Latency{}
	for marker, g := range groups {
		g.ITL = result.Distribution(g.gaps.Describe())
		s.ByCache[marker] = g.Latency
		for gap, n := range g.gaps.All() {
			gaps.AddTimes(gap, n)
		}
	}
	s.ITL = result.Distribution(gaps.Describe())
}
