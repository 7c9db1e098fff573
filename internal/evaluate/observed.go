package evaluate

import (
	"fmt"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

// forgetCounters leaves out the figures that need a reading from before the run and one from after it.
func forgetCounters(s *result.Server, why string) {
	s.Preemptions, s.PrefixHits, s.PrefixQueries, s.Requests, s.Queue, s.Prefill = nil, nil, nil, nil, nil, nil
	s.Notes = append(s.Notes, "the server's counters are left out: "+why)
}

const (
	// The engine's means stand for ours only if they cover about the same requests.
	attributionTolerance = 0.1
	// Below this many milliseconds, a large share outside the engine is no news.
	noticeableOverhead = 20
)

func (r review) attribute() {
	s, ttft := &r.Server, r.Summary.TTFT
	if s.Prefill == nil || r.Summary.Completed == 0 || r.Contract.Output.Shard != nil {
		return
	}
	ours := float64(ttft.Count)
	a := &result.Attribution{TTFT: ttft.Mean, Queue: s.Queue, Prefill: s.Prefill}
	switch {
	case s.Queue == nil || s.Requests == nil:
		s.Notes = append(s.Notes, "the server reports no queue time, so the time outside the engine is unknown")
	case math.Abs(*s.Requests-ours) > attributionTolerance*ours:
		s.Notes = append(s.Notes, fmt.Sprintf("TTFT is not split: the engines finished %.0f requests and this run timed %.0f, "+
			"because of other traffic, unstreamed or failed requests, or replicas missing from --metrics", *s.Requests, ours))
		return
	default:
		a.Outside = new(max(0, *ttft.Mean-*s.Queue-*s.Prefill))
		if *a.Outside > *ttft.Mean/2 && *a.Outside > noticeableOverhead {
			r.warnf("most of the wait for the first token (%.0f of %.0f ms) is outside the engine: in the network, a gateway or the API server", *a.Outside, *ttft.Mean)
		}
	}
	r.Attribution = a
}

func spreads(rows *rowtable.Table, repeats []totals) []result.Spread {
	all := []result.Spread{}
	if len(repeats) < 2 {
		return all
	}
	names := []string{"ttft_ms.p50", "ttft_ms.p95", "tpot_ms.p50", "tpot_ms.p95", "e2e_ms.p50", "e2e_ms.p95", "request_throughput", "output_throughput"}
	values := make([]stats.Sample, len(names))
	samples := make([]struct{ ttft, tpot, e2e stats.Sample }, len(repeats))
	for i, t := range repeats {
		s := &samples[i]
		s.ttft, s.tpot, s.e2e = make(stats.Sample, 0, t.streamed), make(stats.Sample, 0, t.streamed), make(stats.Sample, 0, t.completed)
	}
	for r := range rows.Scan(rowtable.WithoutGaps) {
		if s := &samples[r.Repeat]; r.Result == result.Completed {
			s.ttft.Add(r.TTFT)
			s.tpot.Add(r.TPOT)
			s.e2e.Add(r.E2E)
		}
	}
	for n, own := range samples {
		s := result.Summary{Latency: result.Latency{TTFT: result.Distribution(own.ttft.Describe()), TPOT: result.Distribution(own.tpot.Describe()), E2E: result.Distribution(own.e2e.Describe())}}
		addTotals(&s, repeats[n:n+1])
		for i, v := range []*float64{s.TTFT.P50, s.TTFT.P95, s.TPOT.P50, s.TPOT.P95, s.E2E.P50, s.E2E.P95, s.RequestThroughput, s.OutputThroughput} {
			values[i].Add(v)
		}
	}
	for i, v := range values {
		if len(v) > 1 {
			s := result.Spread{Figure: names[i], Values: v, Min: slices.Min(v), Mean: v.Sum() / float64(len(v)), Max: slices.Max(v)}
			s.Spread = stats.Ratio(s.Max-s.Min, s.Mean)
			all = append(all, s)
		}
	}
	return all
}
