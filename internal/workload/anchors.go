package workload

import "slices"

// anchors corrects the size of shared prefixes from the recorded cache hits. A
// request's length cannot tell how much of it was the shared part, so a tail
// that the estimate misjudges (base64, say) would resize the system prompt.
//
// Only first turns without tools have a say: later turns share a whole earlier
// prompt, whose length is known, and tools have no fixed place. Hits also
// reflect eviction and traffic that was not recorded, so most of the requests
// that part ways at a span must agree.
func (p *Plan) anchors() []demand {
	votes := map[*span][]*Request{}
	var forks []*span
	for _, r := range p.Requests {
		if hit := r.Recorded.Cached; r.fork != nil && hit != nil && *hit > 0 && r.Replies == 1 {
			if votes[r.fork] == nil {
				forks = append(forks, r.fork)
			}
			votes[r.fork] = append(votes[r.fork], r)
		}
	}

	block := p.recordedBlockSize()
	var anchors []demand
	for _, fork := range forks {
		r := votes[fork][0]
		hit, agreed := consensus(votes[fork])
		overhead, planned, free := r.sizeThrough(fork)
		consistent := hit <= overhead+planned && overhead+planned < hit+block
		tokens := hit + min(block, usualBlockSize)/2 - overhead
		if plausible := 3*tokens > planned && tokens < 3*planned; agreed && free && plausible && !consistent {
			anchors = append(anchors, demand{request: r, through: fork, tokens: tokens})
		}
	}
	return anchors
}

// consensus returns the median hit, and whether most are within a few tokens of it.
func consensus(requests []*Request) (hit int, agreed bool) {
	hits := make([]int, len(requests))
	for i, r := range requests {
		hits[i] = *r.Recorded.Cached
	}
	slices.Sort(hits)
	hit = hits[len(hits)/2]
	near := 0
	for _, h := range hits {
		if max(h-hit, hit-h) <= 4 {
			near++
		}
	}
	return hit, near >= 2 && 2*near > len(hits)
}

// sizeThrough measures the prompt up to the end of a span. It is free to
// change if no request ends inside it.
func (r *Request) sizeThrough(last *span) (overhead, tokens int, free bool) {
	// The first part's cost includes what ends a prompt: a message's closing and
	// the assistant's header, which together cost what a message does.
	overhead = -r.template.cost[kindUser]
	for _, p := range r.parts() {
		overhead += r.template.cost[p.kind]
		if r.template.dropped[p.kind] {
			continue
		}
		for _, s := range p.appendSpans(nil) {
			if tokens += s.tokens; s.endsRequest || s == last {
				return overhead, tokens, !s.endsRequest
			}
		}
	}
	return 0, 0, false
}

const usualBlockSize = 16

// recordedBlockSize guesses the cache block of the server that was recorded.
func (p *Plan) recordedBlockSize() int {
	block, distinct := 128, map[int]bool{}
	for _, r := range p.Requests {
		if hit := r.Recorded.Cached; hit != nil && *hit > 0 {
			for *hit%block != 0 {
				block /= 2
			}
			if len(distinct) < 4 {
				distinct[*hit] = true
			}
		}
	}
	if len(distinct) < 4 {
		return min(block, usualBlockSize) // so few could be multiples of more by chance
	}
	return block
}
