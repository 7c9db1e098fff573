package synth

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
)

// How far a round departs from its source.
const (
	circle      = 8    // requests that exchange what follows them
	alike       = 1.1  // the most that their lengths differ by
	lengthNoise = 0.05 // either way
	prefixNoise = 0.02 // less, since it moves every prompt the same way
	gapNoise    = 0.2
)

// A round uses each of the source's requests once. Drawing them at random would leave
// the long tails, and with them the cached share, to chance.
type round struct {
	*Model
	random   *rand.Rand
	key      uint64
	turns    []turn
	prefixes []piece
	ends     []int // of the prefixes
}

// A turn is a request of a round. Its keep, add and prompt become the new ones.
type turn struct {
	request
	at              float64
	base            int // the nearest ancestor that wrote some of what it keeps
	family, session int // their first turns
	answer          int // of the added tokens, those in the assistant's name
	crossed         bool
}

// draw makes a new round, and returns so many of its turns in the order of arrival.
func (r *round) draw(seed uint64, number, requests int) []int {
	r.key = mix.Of(seed, uint64(number), drawText)
	r.random = rand.New(rand.NewPCG(r.key, 0))
	r.turns = r.turns[:0]
	for _, q := range r.requests {
		r.turns = append(r.turns, turn{request: q})
	}
	r.drawPrefixes(seed)
	r.cross()
	r.reorder()
	for _, i := range r.byDepth {
		r.grow(i)
	}
	chosen := r.choose(requests)
	r.place(chosen)
	return chosen
}

func (r *round) drawPrefixes(seed uint64) {
	r.prefixes, r.ends = make([]piece, len(r.Model.prefixes)), make([]int, len(r.Model.prefixes))
	block := 1
	for _, k := range r.kinds {
		block = max(block, k.block)
	}
	for i, p := range r.Model.prefixes {
		key, role := mix.Of(r.key, uint64(i), drawPrefix), api.RoleUser
		if p.lasting {
			key = mix.Of(seed, uint64(i), drawPrefix)
		}
		if p.system {
			role = api.RoleSystem
		}
		tokens := p.end - r.Model.prefixes[p.parent].end
		tokens += block * int(math.Round(float64(tokens/block)*prefixNoise*(2*draw(key)-1)))
		r.prefixes[i], r.ends[i] = piece{key, tokens, role}, r.ends[p.parent]+tokens
	}
}

// cross gives each request the reply and the later turns of another that is like it, so
// that a session is pieced together from as many of the source's as it has turns.
func (r *round) cross() {
	heirs := make([]int, len(r.turns))
	for rest := r.byDepth; len(rest) > 0; {
		first, n := &r.requests[rest[0]], 1
		for ; n < min(circle, len(rest)); n++ {
			if q := &r.requests[rest[n]]; q.depth != first.depth || q.turn != first.turn || q.kind != first.kind || float64(q.prompt) > alike*float64(first.prompt) {
				break
			}
		}
		order := r.random.Perm(n)
		for i := range order {
			giver, heir := rest[order[i]], rest[order[(i+1)%n]]
			heirs[giver], r.turns[heir].reply, r.turns[heir].crossed = heir, r.requests[giver].reply, n > 1
		}
		rest = rest[n:]
	}
	for i := range r.turns {
		if t := &r.turns[i]; t.parent != none {
			t.parent = heirs[t.parent]
		}
	}
}

// reorder exchanges neighbouring steps of a session that had no other to cross with.
func (r *round) reorder() {
	followers := make([]int, len(r.turns))
	for _, t := range r.turns {
		if t.parent != none {
			followers[t.parent]++
		}
	}
	continues := func(t *turn) bool {
		return t.sameSession && followers[t.parent] == 1 && float64(t.keep)*alike >= float64(t.of)
	}
	for _, i := range r.byDepth {
		second := &r.turns[i]
		if !continues(second) {
			continue
		}
		if first := &r.turns[second.parent]; !first.crossed && continues(first) && r.random.IntN(3) > 0 {
			before := &r.turns[first.parent]
			first.link, second.link, before.reply, first.reply = second.link, first.link, first.reply, before.reply
			second.crossed = true // or one step could travel far, and take the lengths with it
		}
	}
}

// blur moves a part of a length at random. It goes no further one way than the source's
// lengths allow either way, so that there is no bias, and a fixed length stays fixed.
func (r *round) blur(part, length int, b bounds) int {
	room := min(lengthNoise*float64(part), float64(length-b.least), float64(b.most-length))
	return int(float64(part) + room*(2*r.random.Float64()-1) + r.random.Float64())
}

// grow works out a turn's lengths, and its time in its family, from its parent's.
func (r *round) grow(i int) {
	t := &r.turns[i]
	k := r.kinds[t.kind]
	t.reply = max(1, r.blur(t.reply, t.reply, k.replies))
	t.add = r.blur(t.add, t.prompt, k.prompts)
	t.family, t.session, t.base = i, i, none
	start := r.ends[t.prefix]
	if t.parent != none {
		parent := &r.turns[t.parent]
		t.family, t.at = parent.family, parent.at+t.gap*(1+gapNoise*(2*r.random.Float64()-1))
		if t.sameSession {
			t.session = parent.session
		}
		if t.parent != r.requests[i].parent && 2*t.keep > t.of {
			// Make up for the new parent's length, or long sessions would drift towards the middle.
			t.add += min(max(t.of-parent.prompt, -t.add/2), t.add)
		}
		if t.keep > 0 {
			r.inherit(t, parent)
			start = t.keep
		}
	}
	// A replay must fit wherever the source did.
	t.prompt = min(max(k.prompts.least, start+t.add), k.prompts.most)
	t.keep, t.add = min(t.keep, t.prompt), max(0, t.prompt-start)
	if t.answer >= t.add {
		t.answer, t.echoes = 0, false
	}
}

func (r *round) inherit(t, parent *turn) {
	k := r.kinds[t.kind]
	switch whole := k.whole(parent.prompt); {
	case t.keep >= t.of:
		t.keep = parent.prompt
		if t.echoes {
			t.answer, t.add = parent.reply, t.add+parent.reply
		} else if k.body && t.sameSession {
			t.answer = min(parent.reply, t.add/2)
		}
	case 2*t.keep > t.of: // it leaves off an end, rather than keeps a start
		t.keep = min(whole+t.keep-k.whole(t.of), parent.prompt)
	default:
		t.keep = min(t.keep, whole)
	}
	t.keep, t.base = max(1, t.keep), t.parent
	for r.turns[t.base].keep >= t.keep {
		t.base = r.turns[t.base].base
	}
}

// place starts each family about when the source did, in a time that shrinks with the
// number of requests. None is cut off at the end: the source's were, and twice would lose sharing.
func (r *round) place(chosen []int) {
	share := float64(len(chosen)) / float64(len(r.turns))
	end := r.period * float64(len(chosen)-1) / float64(len(r.turns))
	span, start := make([]float64, len(r.turns)), make([]float64, len(r.turns))
	for _, i := range chosen {
		t := &r.turns[i]
		span[t.family] = max(span[t.family], t.at)
	}
	for _, i := range r.byDepth[:len(r.starts)] {
		opens := r.turns[i].opens
		from, to := r.starts[max(0, opens-1)], r.starts[min(len(r.starts)-1, opens+1)]
		if start[i] = share * (from + r.random.Float64()*(to-from)); start[i]+span[i] > end {
			start[i] = r.random.Float64() * max(0, end-span[i])
		}
	}
	for _, i := range chosen {
		t := &r.turns[i]
		if span[t.family] > end {
			t.at *= end / span[t.family]
		}
		t.at += start[t.family]
	}
	slices.SortStableFunc(chosen, func(i, j int) int { return cmp.Compare(r.turns[i].at, r.turns[j].at) })
}

// prompt appends a turn's pieces.
func (r *round) prompt(ps pieces, i int) pieces {
	t := &r.turns[i]
	if t.keep > 0 {
		ps = r.prompt(ps, t.base).cut(t.keep)
	} else {
		ps = r.opening(ps, t.prefix).cut(t.prompt)
	}
	answer := mix.Of(r.key, uint64(i), drawContext)
	if t.echoes {
		answer = r.reply(t.parent).key
	}
	return ps.with(answer, t.answer, api.RoleAssistant).with(mix.Of(r.key, uint64(i), drawText), t.add-t.answer, api.RoleUser)
}

func (r *round) opening(ps pieces, prefix int) pieces {
	if prefix == 0 {
		return ps
	}
	return append(r.opening(ps, r.Model.prefixes[prefix].parent), r.prefixes[prefix])
}

func (r *round) reply(i int) piece {
	return piece{mix.Of(r.key, uint64(i), drawReply), r.turns[i].reply, api.RoleAssistant}
}
