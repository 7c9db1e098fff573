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

// Busiest returns the earliest window of a length that has the most tokens, or
// the most requests.
func Busiest(requests []*workload.Request, length time.Duration, by string) Window {
	byRequests := by == ByRequests
	var best, w Window
	end := 0
	for _, first := range requests {
		for w.Start = first.Arrival; end < len(requests) && requests[end].Arrival < w.Start+length; end++ {
			w.Requests, w.Tokens = w.Requests+1, w.Tokens+tokens(requests[end])
		}
		if best.Requests == 0 || byRequests && w.Requests > best.Requests || !byRequests && w.Tokens > best.Tokens {
			best = w
		}
		w.Requests, w.Tokens = w.Requests-1, w.Tokens-tokens(first)
	}
	return best
}

// tokens must not depend on a server's template, so that inspect and replay
// agree on the peak.
func tokens(r *workload.Request) int {
	if r.Recorded.Prompt != nil {
		return *r.Recorded.Prompt + r.OutputTokens*r.Replies
	}
	if r.Skip != "" {
		return 0
	}
	return r.PromptTokens + r.OutputTokens*r.Replies
}
