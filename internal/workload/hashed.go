package workload

import (
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/mix"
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

// stretch is a span of a hash trace. Its place is known to the token: firstBlock
// is the token at which it begins, and estimate its length.
type stretch struct {
	*span
	keys []uint64 // of the blocks that it touches
}

// hashTree is a radix tree of block ids. It can fork inside a block, where one
// prompt ends and another with the same id goes on.
type hashTree struct {
	byStart map[uint64]*stretch
	roots   uint64
	// tips holds the latest turn of each conversation, by its last whole block.
	tips map[uint64]*Request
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
func (t *hashTree) match(keys []uint64, size, tokens int) (last *span, matched int) {
	for matched < tokens {
		first := matched / size
		s := t.byStart[startKey(keys[first], matched)]
		if s == nil {
			break
		}
		common := 1
		for common < min(len(s.keys), len(keys)-first) && s.keys[common] == keys[first+common] {
			common++
		}
		end := min((first+common)*size, tokens, s.firstBlock+s.estimate)
		if end < s.firstBlock+s.estimate {
			s = t.split(s, end, size)
		}
		last, matched = s.span, end
	}
	return last, matched
}

// split cuts a stretch at a token and returns the head. As in spanTree, the tail
// keeps the identity.
func (t *hashTree) split(tail *stretch, at, size int) *stretch {
	first := tail.firstBlock / size
	head := &stretch{new(*tail.span), tail.keys[:(at-1)/size-first+1]}
	head.estimate, head.children = at-head.firstBlock, 1

	tail.keys = tail.keys[at/size-first:]
	tail.previous, tail.sibling, tail.blocks = head.span, 0, []uint64{startKey(tail.keys[0], at)}
	tail.firstBlock, tail.estimate = at, tail.estimate-head.estimate

	t.byStart[head.blocks[0]], t.byStart[tail.blocks[0]] = head, tail
	return head
}

func (t *hashTree) grow(after *span, key uint64, from, to int, session *session) *span {
	siblings := &t.roots
	if after != nil {
		siblings = &after.children
	}
	*siblings++
	return &span{previous: after, blocks: []uint64{key}, firstBlock: from, estimate: to - from, sibling: *siblings - 1, session: session}
}

// addLengths plans a record that has no body as one text. What its ids do not
// cover is shared with nothing.
func (l *loader) addLengths(r *Request, record *format.Record) {
	t, tokens := &l.hashes, *r.Recorded.Prompt
	keys, size := chain(record)
	covered := min(tokens, len(keys)*size)
	end, matched := t.match(keys, size, covered)

	r.lengths = &lengths{}
	if record.Prefix != nil {
		r.lengths.blockSize, r.lengths.reused = size, min((matched+size-1)/size*size, tokens)
	}
	r.Stream, r.Messages, r.Markable = record.Stream == nil || r.Stream, 1, true
	if record.Session == "" {
		t.continueTurn(r, keys[:min(len(keys), tokens/size)], matched/size)
	} else if s := l.sessions.byID[record.Session]; s != nil {
		r.parent = s.recent[len(s.recent)-1]
	}
	l.sessions.link(r, record, nil, nil)

	for s := end; s != nil && !s.shared; s = s.previous {
		s.shared = s.session != r.session
	}
	if matched < covered {
		end = t.grow(end, startKey(keys[matched/size], matched), matched, covered, r.session)
		t.byStart[end.blocks[0]] = &stretch{end, slices.Clone(keys[matched/size:])}
	}
	if covered < tokens {
		end = t.grow(end, mix.String(string(r.ID[:])), covered, tokens, r.session)
	}

	body := onePrompt(r.API)
	r.template = l.template(r, body)
	for _, s := range outline(body) {
		r.template.used[s.kind] = true
		r.last = &part{previous: r.last, kind: s.kind, message: s.message}
	}
	r.last.end = end
}

// lengths is what the plan keeps of a record without a body.
type lengths struct {
	blockSize int // zero if it has no ids
	reused    int // tokens in the leading blocks whose ids came before
}

// BlockSize is the tokens that each of the request's block ids stands for, or zero if it has none.
func (r *Request) BlockSize() int {
	if r.lengths == nil {
		return 0
	}
	return r.lengths.blockSize
}

// countsOnly reports whether the trace is silent on what the prompt shared.
func (r *Request) countsOnly() bool { return r.lengths != nil && r.lengths.blockSize == 0 }

// continueTurn finds sessions where the format names none: a request continues the
// one whose whole blocks it repeats and adds to. Otherwise every conversation's
// history would pass for a prefix that all users share.
func (t *hashTree) continueTurn(r *Request, whole []uint64, known int) {
	known = min(known, len(whole))
	if known > 0 {
		if parent := t.tips[whole[known-1]]; parent != nil && *parent.Recorded.Prompt < *r.Recorded.Prompt {
			r.session, r.parent, r.after = parent.session, parent, parent
			delete(t.tips, whole[known-1])
		}
	}
	if known < len(whole) || r.parent != nil {
		t.tips[whole[len(whole)-1]] = r
	}
}

// sizeLengths takes the template's tokens out of the start of each prompt, so that
// every fork stays at its recorded distance from the prompt's end.
func (p *Plan) sizeLengths() {
	var spans []*span
	for _, r := range slices.Backward(p.requests) { // where templates differ, the first to send a span decides
		if r.lengths == nil {
			continue
		}
		overhead, done := r.overhead(), 0
		spans = r.last.appendSpans(spans[:0])
		for _, s := range spans {
			s.tokens = max(1, s.firstBlock+s.estimate-overhead) - done
			done += s.tokens
		}
	}
	for _, r := range p.requests {
		if r.lengths != nil {
			spans = r.last.appendSpans(spans[:0])
			r.PromptTokens = r.overhead() + total(spans)
		}
	}
}
