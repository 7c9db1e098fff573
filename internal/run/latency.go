package run

import "github.com/tokentape/tokentape/internal/base/stats"

// Latency describes the timing of a set of completed requests.
type Latency struct {
	TTFT            stats.Distribution `json:"ttft_ms"`
	TPOT            stats.Distribution `json:"tpot_ms"`
	ITL             stats.Distribution `json:"itl_ms"`
	E2E             stats.Distribution `json:"e2e_ms"`
	TokensPerSecond stats.Distribution `json:"tok_s"`
}

func (l *Latency) of(metric string) *stats.Distribution {
	return map[string]*stats.Distribution{"ttft": &l.TTFT, "tpot": &l.TPOT, "e2e": &l.E2E, "tok_s": &l.TokensPerSecond}[metric]
}

// addLatency describes all completed requests and those of each marker, given how many each has.
func (s *Summary) addLatency(rows *Table, sizes map[string]int) {
	type group struct {
		Latency
		samples [2]stats.Sample
		gaps    stats.Counts
	}
	groups := map[string]*group{}
	for marker, size := range sizes {
		groups[marker] = &group{samples: [2]stats.Sample{make(stats.Sample, 0, size), make(stats.Sample, 0, size)}}
	}
	each := func(detail Detail, add func(*group, *Row)) {
		for r := range rows.Scan(detail) {
			if r.Result == Completed {
				add(groups[s.Marker(r)], r)
			}
		}
	}

	whole := make(stats.Sample, 0, s.Completed)
	for _, metrics := range [][2]string{{"ttft", "tpot"}, {"e2e", "tok_s"}} {
		each(WithoutGaps, func(g *group, r *Row) {
			for i, metric := range metrics {
				g.samples[i] = r.Samples(g.samples[i], metric)
			}
		})
		for i, metric := range metrics {
			for _, g := range groups {
				*g.of(metric) = g.samples[i].Describe()
				whole, g.samples[i] = append(whole, g.samples[i]...), g.samples[i][:0]
			}
			*s.of(metric), whole = whole.Describe(), whole[:0]
		}
	}

	for _, g := range groups {
		g.samples = [2]stats.Sample{}
	}
	each(WithGaps, func(g *group, r *Row) { g.gaps.Add(r.Gaps...) })
	var gaps stats.Counts
	s.ByCache = map[string]Latency{}
	for marker, g := range groups {
		g.ITL = g.gaps.Describe()
		s.ByCache[marker] = g.Latency
		for gap, n := range g.gaps.All() {
			gaps.AddTimes(gap, n)
		}
	}
	s.ITL = gaps.Describe()
}
