package evaluate

import (
	"fmt"
	"math"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

// forgetCounters leaves out the figures that need a reading from before the run and one from after it.
func forgetCounters(s *result.Server, why string) {
	s.Preemptions, s.PrefixHits, s.PrefixQueries, s.Requests, s.Queue, s.Prefill = nil, nil, nil, nil, nil, nil
	s.TTFT, s.Drafted, s.Accepted = nil, nil, nil
	s.Notes = append(s.Notes, "the server's counters are left out: "+why)
}

const (
	// The engine's means stand for ours only if they cover about the same requests.
	attributionTolerance = 0.1
	// Below this many milliseconds, a large share outside the engine is no news.
	noticeableOverhead = 20
)

// byReply counts the timed requests as vLLM does, once for each of their replies.
func byReply(rows *rowtable.Table) (count, meanTTFT float64) {
	var sum float64
	for row := range rows.Scan(rowtable.WithoutGaps) {
		if row.Result == result.Completed && row.TTFT != nil {
			replies := float64(max(row.Replies, 1))
			count, sum = count+replies, sum+replies**row.TTFT
		}
	}
	return count, sum / max(count, 1)
}

func (r review) attribute(rows *rowtable.Table) {
	s, ttft := &r.Server, r.Summary.TTFT
	if s.Prefill == nil || r.Summary.Completed == 0 || r.Contract.Output.Shard != nil {
		return
	}
	a := &result.Attribution{TTFT: ttft.Mean, Queue: s.Queue, Prefill: s.Prefill}
	if s.Queue == nil || s.Requests == nil {
		s.Notes = append(s.Notes, "the server reports no queue time, so the time outside the engine is unknown")
		r.Attribution = a
		return
	}
	ours := float64(ttft.Count)
	if replies, mean := byReply(rows); math.Abs(*s.Requests-replies) < math.Abs(*s.Requests-ours) {
		ours, a.TTFT = replies, &mean
	}
	if ours == 0 || math.Abs(*s.Requests-ours) > attributionTolerance*ours {
		s.Notes = append(s.Notes, fmt.Sprintf("TTFT is not split: the engines finished %.0f requests and this run timed %.0f, "+
			"because of other traffic, unstreamed or failed requests, or replicas missing from --metrics", *s.Requests, ours))
		return
	}
	inside := *s.Queue + *s.Prefill
	if s.TTFT != nil {
		// vLLM queues a request only between steps, so its own TTFT alone has the wait for one.
		a.Intake = new(max(0, *s.TTFT-inside))
		inside += *a.Intake
	}
	a.Outside = new(max(0, *a.TTFT-inside))
	if *a.Outside > *a.TTFT/2 && *a.Outside > noticeableOverhead {
		r.warnf("most of the wait for the first token (%.0f of %.0f ms) is outside the engine: in the network, a gateway or the API server", *a.Outside, *a.TTFT)
	}
	r.Attribution = a
}

// checkStreams says which replies' speed could not be taken as it came.
func (r review) checkStreams() {
	s := &r.Summary
	if s.Lumped > 0 {
		r.warnf("%d of %d replies arrived in one lump, as when a gateway buffers the stream: their TTFT is the wait for the whole reply, "+
			"they have no TPOT, ITL or tokens/s, and they miss any objective on those", s.Lumped, s.Completed)
	}
	if s.TPOTEstimated > 0 {
		r.warnf("%d of %d replies had more tokens than they streamed, as with hidden reasoning: their TPOT and tokens/s are estimated from the text that came",
			s.TPOTEstimated, s.Completed)
	}
}
