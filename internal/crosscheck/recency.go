package crosscheck

import (
	"time"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/workload"
)

// recency tells how much a server has handled since it last used some text. A cache
// that evicts what was used longest ago holds the text if it is larger than that.
type recency struct {
	steps    map[uint64]*sighting
	tokens   []int // a Fenwick tree of the tokens that each request was the last to use
	total    int
	requests int
}

// sighting is what is known of one step of a prompt.
type sighting struct {
	by             int // the last request to use it, from 1
	used, ready    time.Duration
	misses, streak int // the latter is the hits since the last miss
}

func newRecency(requests int) *recency {
	return &recency{steps: map[uint64]*sighting{}, tokens: make([]int, requests+1)}
}

// since is the tokens that later requests have used, each counted once.
func (h *recency) since(s *sighting) int {
	earlier := 0
	for i := s.by; i > 0; i -= i & -i {
		earlier += h.tokens[i]
	}
	return h.total - earlier
}

func (h *recency) credit(request, tokens int) {
	h.total += tokens
	for i := request; i < len(h.tokens); i += i & -i {
		h.tokens[i] += tokens
	}
}

func (h *recency) add(r *workload.Request, prompt cachemodel.Prompt) {
	h.requests++
	ready := r.Arrival + r.Duration()
	if ttft := r.Recorded.TTFTMillis; ttft != nil {
		ready = r.Arrival + time.Duration(*ttft*float64(time.Millisecond))
	}
	start := 0
	for _, step := range prompt {
		s := h.steps[step.Key]
		if s == nil {
			s = &sighting{ready: ready}
			h.steps[step.Key] = s
		} else {
			h.credit(s.by, start-step.End)
		}
		if hit := r.Recorded.Cached; hit != nil && *hit+templateSlack < step.End && s.ready <= r.Arrival {
			s.ready = ready // it is being computed again
		}
		s.by, s.used, s.ready = h.requests, r.Arrival, min(s.ready, ready)
		start = step.End
	}
	h.credit(h.requests, prompt.Tokens()+r.OutputTokens*r.Replies)
}
