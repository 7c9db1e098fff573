package workload

import "slices"

// tally remembers the tokens up to the end of each part whose spans all have their
// size, so that sizing visits a session's history once and not for every turn.
type tally struct {
	upTo []int // by part: one more than the tokens, or zero if they are not settled

	// Of the request in hand.
	settled int
	parts   []partID // the rest, last first
	spans   []span
}

func (z *Sizing) newTally() *tally {
	// Templates that leave out different texts count one part differently.
	if slices.ContainsFunc(z.renderings, func(r Rendering) bool { return r.dropped != z.renderings[0].dropped }) {
		return &tally{}
	}
	return &tally{upTo: make([]int, z.workload.parts.Len()+1)}
}

// unsettled returns a request's rendered spans in order, good until the next call, but for
// some at the start that have their size. Of those it returns the tokens.
func (t *tally) unsettled(r *Request) (spans []span, tokens int) {
	t.settled, t.parts, t.spans = 0, t.parts[:0], t.spans[:0]
	for id := r.last; id != 0; {
		if t.upTo != nil && t.upTo[id] > 0 {
			t.settled = t.upTo[id] - 1
			break
		}
		p := r.workload.parts.at(id)
		if !r.rendering.dropped[p.kind] {
			t.spans = r.workload.spans.appendText(t.spans, p.end)
		}
		t.parts, id = append(t.parts, id), p.previous
	}
	slices.Reverse(t.spans)
	return t.spans, t.settled
}

// settle notes that the request in hand has all its sizes, and returns their sum.
func (t *tally) settle(r *Request) (tokens int) {
	tokens = t.settled
	for _, id := range slices.Backward(t.parts) {
		if p := r.workload.parts.at(id); !r.rendering.dropped[p.kind] {
			t.spans = r.workload.spans.appendText(t.spans[:0], p.end)
			tokens += r.sizing.total(t.spans)
		}
		if t.upTo != nil {
			t.upTo[id] = tokens + 1
		}
	}
	return tokens
}

func (t *tally) forget() { clear(t.upTo) }
