package evaluate

import (
	"fmt"
	"math"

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
