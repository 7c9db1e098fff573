package foreign

import (
	"slices"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/base/mix"
)

const (
	maxSpanHops   = 64  // between a call's span and the one around it
	maxCandidates = 256 // that share an id, or their counts and a second
	// clockSlack, in microseconds, allows for two machines' clocks and the reply's way back.
	clockSlack = 1_000_000
)

// spanLinks finds the spans that are of one call. It keeps no text.
type spanLinks struct {
	parents    map[uint64]uint64 // of every span
	byID       map[uint64]*tracedCall
	byResponse map[uint64][]*tracedCall
	alike      map[uint64][]*tracedCall // by what guess compares
	orphans    map[uint64][]*tracedCall // by the ancestor that has not been read
	adopted    []*tracedCall            // whose has since
	pieces     map[uint64]*enginePieces // of the requests that are waiting
}

type enginePieces struct {
	call    *tracedCall
	prompts map[uint64]bool
}

func newSpanLinks() spanLinks {
	return spanLinks{
		parents: map[uint64]uint64{}, byID: map[uint64]*tracedCall{}, byResponse: map[uint64][]*tracedCall{},
		alike: map[uint64][]*tracedCall{}, orphans: map[uint64][]*tracedCall{}, pieces: map[uint64]*enginePieces{},
	}
}

// see reports whether a span is new.
func (l *spanLinks) see(s *span) bool {
	if _, seen := l.parents[s.id]; seen {
		return false
	}
	l.parents[s.id], l.adopted = s.parent, append(l.adopted, l.orphans[s.id]...)
	delete(l.orphans, s.id)
	return true
}

// addPiece reports whether a span was added to another of its request. vLLM writes one
// for each choice of each prompt, and its usage counts a prompt once.
func (l *spanLinks) addPiece(s *tracedCall) bool {
	if !s.engine || s.response == 0 || s.prompt < 0 || s.output < 0 {
		return false
	}
	request := l.pieces[s.response]
	// A client may use its own id again, for a later request.
	if request == nil || s.start > request.call.end || s.end < request.call.start {
		l.pieces[s.response] = &enginePieces{s, map[uint64]bool{s.piece: true}}
		return false
	}
	c := request.call
	if !request.prompts[s.piece] {
		request.prompts[s.piece], c.prompt = true, min(c.prompt+s.prompt, maxTokens)
	}
	c.output, c.start, c.end = min(c.output+s.output, maxTokens), min(c.start, s.start), max(c.end, s.end)
	c.rec.PromptTokens, c.rec.OutputTokens = new(c.prompt), new(c.output)
	c.rec.Arrival, c.rec.E2EMillis = c.start, new(float64(c.end-c.start)/1000)
	return true
}

// join links new spans by the surest sign first.
func (l *spanLinks) join(f *File, spans []*tracedCall) {
	clear(l.pieces)
	for _, s := range spans {
		l.byID[s.id] = s
		if s.response == 0 {
			continue
		}
		for _, other := range latest(l.byResponse[s.response]) {
			// A client may choose the id, and a gateway's cache gives one out again.
			if s.start <= other.end+clockSlack && other.start <= s.end+clockSlack {
				unite(f, s, other, joinedNote)
			}
		}
		l.byResponse[s.response] = append(l.byResponse[s.response], s)
	}
	for _, s := range slices.Concat(spans, l.adopted) {
		// A tool that runs while a reply is read may make a call of its own.
		if outer := l.around(s); outer != nil && (!differ(s.prompt, outer.prompt) || !differ(s.output, outer.output)) {
			unite(f, s, outer, joinedNote)
		}
	}
	l.adopted = nil
	for _, s := range spans {
		// Where nothing else has the id, it is the clocks that are apart.
		if pair := l.byResponse[s.response]; len(pair) == 2 && pair[0].engine != pair[1].engine {
			unite(f, pair[0], pair[1], joinedNote)
		}
	}
	for _, s := range spans {
		l.guess(f, s)
	}
}

const (
	joinedNote  = "spans of a call that a client, a gateway or a server also traced count once with it: %d"
	guessedNote = "spans that share no id with another, but lie within its time and have its token counts or failed like it, are taken for the same call: %d"
)

func differ(a, b int) bool { return a >= 0 && b >= 0 && a != b }

func latest(spans []*tracedCall) []*tracedCall { return spans[max(0, len(spans)-maxCandidates):] }

// around returns the nearest model call among a span's ancestors.
func (l *spanLinks) around(s *tracedCall) *tracedCall {
	for id, hops := s.parent, 0; id != 0 && hops < maxSpanHops; hops++ {
		if outer := l.byID[id]; outer != nil {
			return outer
		}
		parent, read := l.parents[id]
		if !read {
			l.orphans[id] = append(l.orphans[id], s)
		}
		id = parent
	}
	return nil
}

// guess joins spans that share neither id nor trace: an engine's to a caller's with its counts,
// since a gateway may change the id, and two that failed, since those have none.
func (l *spanLinks) guess(f *File, s *tracedCall) {
	own, sought := mix.Of(uint64(s.prompt), uint64(s.output), 0), mix.Of(uint64(s.prompt), uint64(s.output), 1)
	switch {
	case s.failed:
		own = mix.String(s.rec.Model)
		sought = own
	case s.prompt < 0 || s.output < 0:
		return
	case s.engine:
		own, sought = sought, own
	}
	var best *tracedCall
	second := uint64(s.end / clockSlack)
	apart := func(other *tracedCall) int64 { return max(s.end-other.end, other.end-s.end) }
	for _, near := range []uint64{second - 1, second, second + 1} {
		for _, other := range latest(l.alike[mix.Of(sought, near)]) {
			nested := !other.engine && s.within(other) || !s.engine && other.within(s)
			if nested && canUnite(s.call(), other.call()) && (best == nil || apart(other) < apart(best)) {
				best = other
			}
		}
	}
	if best != nil {
		unite(f, s, best, guessedNote)
	}
	l.alike[mix.Of(own, second)] = append(l.alike[mix.Of(own, second)], s)
}

// within reports whether a span lies in another's time, and ends about when that does.
func (s *tracedCall) within(outer *tracedCall) bool {
	return s.start >= outer.start-clockSlack/4 && s.start <= outer.end && max(s.end-outer.end, outer.end-s.end) <= clockSlack
}

func (s *tracedCall) call() *tracedCall {
	for s.into != nil {
		s = s.into
	}
	return s
}

// canUnite is false for two spans by one observer, which are two requests, as a retry is.
func canUnite(a, b *tracedCall) bool {
	return len(a.observers)+len(b.observers) <= maxSpanHops &&
		!slices.ContainsFunc(a.observers, func(o uint64) bool { return slices.Contains(b.observers, o) })
}

func unite(f *File, a, b *tracedCall, note string) {
	if a, b = a.call(), b.call(); !canUnite(a, b) {
		return
	}
	if b.record != uuid.Nil {
		a, b = b, a
	}
	if b.record != uuid.Nil {
		f.note("calls count twice, since the span that links their two records came after both; name this file first: %d")
		return
	}
	b.into, a.observers, b.observers = a, append(a.observers, b.observers...), nil
	f.note(note)
}
