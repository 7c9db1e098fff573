// Package fit finds the costs at which the engine model reproduces measured timings, and
// says how well it does on requests that it was not fitted to. Start with [Fit].
package fit

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/predict/engine"
)

// Replica is everything that one replica served, in the order in which it was sent.
type Replica struct {
	Name     string
	Requests []Request
}

// Request is one that was measured. Times are in milliseconds, on its replica's clock.
type Request struct {
	Sent, End float64
	First     float64 // of its first token; Sent if it was not streamed

	Prompt, Cached  int32
	Output, Replies int32 // tokens of each reply; none if its client left before the first
	// Timed is set if it completed, with known lengths. Any other is only load.
	Timed bool
}

func (r *Request) streamed() bool { return r.First > r.Sent }
func (r *Request) computed() int  { return int(max(1, r.Prompt-r.Cached)) }

// generatedBy takes the tokens to have come evenly.
func (r *Request) generatedBy(at float64) int32 {
	if at < r.First || r.End <= r.First {
		return 0
	}
	return min(r.Output, 1+int32(float64(r.Output-1)*(at-r.First)/(r.End-r.First)))
}

const (
	// A fit plays at most so many windows of about so many requests, so that its time is bounded.
	mostWindows = 8
	windowSize  = 300
	// mostTrailing bounds the later requests that are played for the load they put on a window's own.
	mostTrailing = 5 * windowSize
	// Neighbours share their luck, so requests are held out and resampled in blocks.
	mostInBlock  = 25
	fewestBlocks = 12
	heldOutEvery = 3
)

// A window is a stretch of one replica's traffic, which begins in the state that was measured.
type window struct {
	replica  string
	traffic  engine.Traffic
	requests []Request // by job
	scored   []scored  // by job; those that are only load have no request
}

type scored struct {
	*Request
	block int
}

func (s scored) heldOut() bool { return s.block%heldOutEvery == 1 }

type stretch struct {
	replica  *Replica
	from, to int
	load     float64 // the mean of open requests
}

// windowsOf takes all of a short recording, and of a long one stretches from the calmest to the busiest.
func windowsOf(replicas []Replica) (windows []*window, blocks int) {
	var stretches []stretch
	for i := range replicas {
		r := &replicas[i]
		n := len(r.Requests)
		parts := max(1, n/windowSize)
		for p := range parts {
			s := stretch{replica: r, from: p * n / parts, to: (p + 1) * n / parts}
			if own := r.Requests[s.from:s.to]; countTimed(own) > 0 {
				s.load = meanOpen(own)
				stretches = append(stretches, s)
			}
		}
	}
	slices.SortStableFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.load, b.load) })
	count, timed := min(len(stretches), mostWindows), 0
	var chosen []stretch
	for i := range count {
		s := stretches[i*(len(stretches)-1)/max(1, count-1)]
		chosen, timed = append(chosen, s), timed+countTimed(s.replica.Requests[s.from:s.to])
	}
	blockSize, numbered := max(1, min(mostInBlock, timed/fewestBlocks)), 0
	for _, s := range chosen {
		windows = append(windows, s.window(func() int { numbered++; return (numbered - 1) / blockSize }))
	}
	return windows, (timed + blockSize - 1) / blockSize
}

func countTimed(requests []Request) (n int) {
	for i := range requests {
		if requests[i].Timed {
			n++
		}
	}
	return n
}

func meanOpen(requests []Request) float64 {
	var open, end float64
	for _, r := range requests {
		open, end = open+r.End-r.Sent, max(end, r.End)
	}
	return open / max(1, end-requests[0].Sent)
}

func (s stretch) window(nextBlock func() int) *window {
	all := s.replica.Requests
	w := &window{replica: s.replica.Name}
	start, end := all[s.from].Sent, 0.0
	var underWay []Request
	for _, r := range all[:s.from] {
		if r.End > start {
			underWay = append(underWay, r)
		}
	}
	slices.SortStableFunc(underWay, func(a, b Request) int { return cmp.Compare(a.First, b.First) })
	for _, r := range underWay {
		w.add(r, start, scored{})
	}
	for i := s.from; i < s.to; i++ {
		var score scored
		if r := &all[i]; r.Timed {
			score, end = scored{r, nextBlock()}, max(end, r.End)
		}
		w.add(all[i], start, score)
	}
	// A slower model than the server keeps the window's own requests open for longer.
	end += (end - all[s.to-1].Sent) / 4
	later := all[s.to:]
	for _, r := range later[:min(mostTrailing, sort.Search(len(later), func(i int) bool { return later[i].Sent > end }))] {
		w.add(r, start, scored{})
	}
	return w
}

// add makes a job of what is left of a request at the window's start. It shares no prompt,
// since its hits are known.
func (w *window) add(r Request, start float64, score scored) {
	job := engine.Job{Due: max(0, r.Sent-start), Tokens: int32(r.computed()), Held: r.Cached, Output: max(1, r.Output), Replies: r.Replies}
	if r.Output == 0 {
		job.Output = math.MaxInt16 // it is generating for as long as its client waits
		job.GiveUp = float32(max(1, r.End-max(r.Sent, start)))
	} else if r.First < start {
		done := r.generatedBy(start)
		job.Tokens += done * r.Replies
		job.Computed, job.Output = job.Tokens-1, max(1, r.Output-done)
	}
	job.Prompt = w.traffic.Prompts.Add(cachemodel.Prompt{{Key: mix.Of(uint64(len(w.scored))), End: int(job.Tokens)}})
	w.traffic.Jobs, w.requests, w.scored = append(w.traffic.Jobs, job), append(w.requests, r), append(w.scored, score)
}
