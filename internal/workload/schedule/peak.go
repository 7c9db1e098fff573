package schedule

import (
	"time"

	"github.com/tokentape/tokentape/internal/workload"
)

// Window is a stretch of a trace.
type Window struct {
	Start    time.Duration // on the trace's clock
	Requests int
	Tokens   int // prompt and output
}

// Demand is what one request adds to a window.
type Demand struct {
	Arrival time.Duration
	Tokens  int
}

// DemandOf must not depend on a server's template, so that inspect and replay
// agree on the peak.
func DemandOf(r *workload.Request) Demand {
	switch {
	case r.Recorded.Prompt != nil:
		return Demand{r.Arrival, *r.Recorded.Prompt + r.OutputTokens*r.Replies}
	case r.Skip != "":
		return Demand{r.Arrival, 0}
	}
	return Demand{r.Arrival, r.PromptTokens + r.OutputTokens*r.Replies}
}

// Busiest returns the earliest window of a length that has the most tokens, or
// the most requests.
func Busiest(demands []Demand, length time.Duration, by string) Window {
	byRequests := by == ByRequests
	var best, w Window
	end := 0
	for _, first := range demands {
		for w.Start = first.Arrival; end < len(demands) && demands[end].Arrival < w.Start+length; end++ {
			w.Requests, w.Tokens = w.Requests+1, w.Tokens+demands[end].Tokens
		}
		if best.Requests == 0 || byRequests && w.Requests > best.Requests || !byRequests && w.Tokens > best.Tokens {
			best = w
		}
		w.Requests, w.Tokens = w.Requests-1, w.Tokens-first.Tokens
	}
	return best
}
