package workload

import (
	"slices"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/cachemodel"
)

// Reuse is the share of prompt tokens that an unlimited cache would have held,
// not counting generated ones, or nil if the trace cannot tell.
func (w *Workload) Reuse() *float64 {
	var reused, sent int
	w.EachReuse(func(_, held, tokens int) { reused, sent = reused+held, sent+tokens })
	return stats.Ratio(reused, sent)
}

// EachReuse gives the two counts behind Reuse, for each request of which they are known.
func (w *Workload) EachReuse(take func(request, reused, tokens int)) {
	var cache cachemodel.Unlimited
	var seen trail
	for r := range w.Scan {
		switch {
		case r.last == 0 || !r.Served() || r.countsOnly():
		case r.bodiless: // its block ids have told already
			take(r.Index, r.reused, *r.Recorded.Prompt)
		default:
			held, rest := seen.follow(r)
			take(r.Index, held+cache.Add(rest), held+rest.Tokens())
		}
	}
}

// A trail remembers where each part that has been sent ends, so that a session's
// history is walked once and not for every turn.
type trail struct {
	keys   []uint64 // by part; zero until it is sent
	tokens []int32

	// Of the request in hand.
	parts []partID
	spans []span
	rest  cachemodel.Prompt
}

// follow returns the tokens in the request's leading parts that were sent before, and the
// prompt that the others make, which is good until the next call.
func (t *trail) follow(r *Request) (held int, rest cachemodel.Prompt) {
	parts := &r.workload.parts
	if t.keys == nil {
		t.keys, t.tokens = make([]uint64, parts.Len()+1), make([]int32, parts.Len()+1)
	}
	t.parts, t.rest = t.parts[:0], t.rest[:0]
	sent := r.last
	for ; sent != 0 && t.keys[sent] == 0; sent = parts.at(sent).previous {
		t.parts = append(t.parts, sent)
	}
	held = int(t.tokens[sent])
	at := cachemodel.Step{Key: t.keys[sent]}
	for _, id := range slices.Backward(t.parts) {
		p := parts.at(id)
		if p.kind == kindPrompt {
			at.Key = 0 // each prompt of a list stands alone
		}
		at.Key = mix.Of(at.Key, uint64(p.kind))
		t.spans = r.appendSpans(t.spans[:0], p)
		for _, s := range t.spans {
			if words := r.sizing.tokens(s); words > 0 {
				at = cachemodel.Step{Key: mix.Of(at.Key, s.hash(), uint64(words)), End: at.End + words}
				t.rest = append(t.rest, at)
			}
		}
		t.keys[id], t.tokens[id] = at.Key, int32(held+at.End)
	}
	return held, t.rest
}
