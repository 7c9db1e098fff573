package workload

import (
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/compact"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/trace"
)

// lengthsOnly reports whether a record tells a prompt's length, and perhaps its
// block ids, in place of a body. Imported ones do.
func lengthsOnly(record *format.Record) bool {
	return len(record.Body) == 0 && record.Mode == trace.ModeShape && credible(record.PromptTokens, 1) != nil &&
		(record.BodyState == trace.BodyAbsent || record.Prefix != nil)
}

// onePrompt is the body that stands in for such a record's.
func onePrompt(to *api.API) *api.Request {
	return to.Prompt("")
}

// hashTree is a radix tree of block ids. It can fork inside a block, where one
// prompt ends and another with the same id goes on. So its spans' places are known to
// the token: start is the token at which one begins, and estimate its length. Its
// blocks are those that it touches, and its hash stands for the first and the start.
type hashTree struct {
	tree
	// tips holds the latest turn of each conversation, by its last whole block: the
	// request's index plus one, or zero once it has been continued.
	tips *compact.Map
}

// chain makes each id stand for all before it too, which not every format does.
func chain(record *format.Record) (keys []uint64, size int) {
	p := record.Prefix
	if p == nil || p.BlockSize < 1 {
		return nil, 1
	}
	size = min(p.BlockSize, maxCount)
	keys = make([]uint64, min(len(p.IDs), (*record.PromptTokens+size-1)/size))
	key := mix.Of(mix.String(p.Scope), mix.String(record.API), uint64(size))
	for i := range keys {
		key = mix.Of(key, p.IDs[i])
		keys[i] = key
	}
	return keys, size
}

func startKey(block uint64, token int) uint64 { return mix.Of(block, uint64(token)) }

// match returns the last span of the longest known prefix of so many tokens, and its end.
func (t *hashTree) match(keys []uint64, size, tokens int) (last spanID, matched int) {
	for matched < tokens {
		first := matched / size
		s, found := t.find(startKey(keys[first], matched))
		if !found {
			break
		}
		whole := s.start() + s.estimate()
		end := min((first+t.common(s, keys[first:]))*size, tokens, whole)
		if end < whole {
			s = t.split(s, end, size)
		}
		last, matched = s.id, end
	}
	return last, matched
}

// split cuts a span at a token and returns the head.
func (t *hashTree) split(tail span, at, size int) span {
	keys, offset := t.recall(tail)
	first := tail.start() / size
	skipped := at/size - first
	head := t.splitOff(tail, startKey(keys[skipped], at))
	head.Set(spanEstimate, at-head.start())
	t.hold(head, keys[:(at-1)/size-first+1], offset)

	tail.SetUint(spanLastHash, tail.hash())
	tail.Set(spanStart, at)
	tail.Set(spanEstimate, tail.estimate()-head.estimate())
	t.hold(tail, keys[skipped:], offset+int64(skipped)*hashBytes)
	return head
}

func (t *hashTree) grow(after spanID, key uint64, from, to, session int) span {
	s := t.addAfter(after, from, to-from, session)
	s.SetUint(spanFirstHash, key)
	s.SetUint(spanLastHash, key)
	return s
}

// addLengths plans a record that has no body as one text. What its ids do not
// cover is shared with nothing.
func (l *loader) addLengths(r *Request, record *format.Record) {
	t, tokens := &l.hashes, *r.Recorded.Prompt
	keys, size := chain(record)
	covered := min(tokens, len(keys)*size)
	end, matched := t.match(keys, size, covered)

	r.bodiless = true
	if record.Prefix != nil {
		r.blockSize, r.reused = size, min((matched+size-1)/size*size, tokens)
	}
	l.news = novelty{repeats: matched > 0, isNew: matched < tokens, uncounted: true}
	r.Stream, r.Messages, r.Markable = record.Stream == nil || r.Stream, 1, true
	if record.Session == "" {
		l.continueTurn(r, keys[:min(len(keys), tokens/size)], matched/size)
	} else {
		r.Parent = latest(l.sessions.byID, mix.String(record.Session))
	}
	l.sessions.link(r, record, nil, nil, nil)

	session := r.Session.Index
	for s := t.spans.at(end); s.id != 0 && !s.is(markShared); s = t.spans.at(s.previous()) {
		s.mark(markShared, !t.sentFirstBy(s, session))
	}
	if matched < covered {
		rest := keys[matched/size:]
		s := t.grow(end, startKey(rest[0], matched), matched, covered, session)
		t.hold(s, rest, t.store(rest))
		t.byHash.Put(int(s.id))
		end = s.id
	}
	if covered < tokens {
		end = t.grow(end, mix.String(string(r.ID[:])), covered, tokens, session).id
	}

	body := onePrompt(r.API)
	r.template = l.template(r, body)
	slots := outline(body)
	for i, s := range slots {
		r.template.used[s.kind] = true
		next := part{previous: r.last, kind: s.kind, message: int32(s.message)}
		if i < len(slots)-1 {
			r.last = l.part(next)
		} else {
			next.end = end
			r.last = l.workload.parts.add(next) // few prompts end alike, so it is not worth looking up
		}
	}
}

// BlockSize is the tokens that each of the request's block ids stands for, or zero if it has none.
func (r *Request) BlockSize() int { return r.blockSize }

// countsOnly reports whether the trace is silent on what the prompt shared.
func (r *Request) countsOnly() bool { return r.bodiless && r.blockSize == 0 }

// continueTurn finds sessions where the format names none: a request continues the
// one whose whole blocks it repeats and adds to. Otherwise every conversation's
// history would pass for a prefix that all users share.
func (l *loader) continueTurn(r *Request, whole []uint64, known int) {
	tips := l.hashes.tips
	known = min(known, len(whole))
	if known > 0 {
		if tip, _ := tips.Get(whole[known-1]); tip > 0 && l.workload.recordedPrompt(tip-1) < *r.Recorded.Prompt {
			r.Parent, r.After = tip-1, tip-1
			l.sessions.join(r, r.Parent)
			tips.Set(whole[known-1], 0)
		}
	}
	if known < len(whole) || r.Parent != None {
		tips.Set(whole[len(whole)-1], r.Index+1)
	}
}

// sizeLengths takes the template's tokens out of the start of each prompt, so that
// every fork stays at its recorded distance from the prompt's end.
func (z *Sizing) sizeLengths() {
	w := z.workload
	var room fetched
	var spans []span
	for i := w.Len() - 1; i >= 0; i-- { // where templates differ, the first to send a span decides
		if !w.traitsOf(i).bodiless {
			continue
		}
		r := z.fetch(i, &room)
		spans = r.appendSpans(spans[:0], w.parts.at(r.last))
		overhead, done := r.overhead(), 0
		for _, s := range spans {
			end := max(1, s.start()+s.estimate()-overhead)
			z.spanTokens[s.id] = int32(end - done)
			done = end
		}
	}
	for i := range w.Len() {
		if w.traitsOf(i).bodiless {
			r := z.fetch(i, &room)
			spans = r.appendSpans(spans[:0], w.parts.at(r.last))
			z.promptTokens[i] = r.overhead() + z.total(spans)
		}
	}
}
