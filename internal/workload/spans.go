package workload

import "github.com/tokentape/tokentape/internal/shape"

// span is a run of blocks within one text that every request holds whole or not
// at all. Sizing and filler work on spans, which are far fewer than blocks.
type span struct {
	previous   *span // in the chain; of the same text unless firstBlock is zero
	blocks     []uint64
	firstBlock int // its place in the text
	estimate   int
	tokens     int
	fixed      int // an image's tokens, as the target counts them; zero if unknown
	sized      bool
	media      bool // an image or the like, whose tokens have no estimate

	sibling  uint64 // its number among the spans that follow previous
	children uint64

	session     *session // the first to send it
	shared      bool     // another session sent it too
	endsRequest bool
}

// spanTree is a radix tree of chained hashes. A hash stands for everything
// before it too, so one map serves for the children of every span.
type spanTree struct {
	byFirstBlock map[uint64]*span
	roots        uint64
}

func newSpanTree() spanTree { return spanTree{byFirstBlock: map[uint64]*span{}} }

// add records that a session sent a text after a span. It returns the text's
// last span, and the last one that had been sent before.
func (t *spanTree) add(after *span, text shape.Text, session *session) (end, known *span) {
	end = after
	for done := 0; done < len(text.Blocks); done += len(end.blocks) {
		rest := text.Blocks[done:]
		s := t.byFirstBlock[rest[0]]
		// Only an edited trace has one hash in two places; it gets two spans.
		if s == nil || s.firstBlock != done || done > 0 && s.previous != end {
			return t.grow(end, text, done, session), known
		}
		common := 1
		for common < min(len(rest), len(s.blocks)) && rest[common] == s.blocks[common] {
			common++
		}
		if common < len(s.blocks) {
			s = t.split(s, common)
		}
		s.shared = s.shared || s.session != session
		end, known = s, s
	}
	return end, known
}

func (t *spanTree) grow(after *span, text shape.Text, from int, session *session) *span {
	s := &span{
		previous:   after,
		blocks:     append([]uint64(nil), text.Blocks[from:]...),
		firstBlock: from,
		estimate:   text.Tokens - shape.BlockStart(from),
		session:    session,
	}
	siblings := &t.roots
	if after != nil {
		siblings = &after.children
	}
	s.sibling = *siblings
	*siblings++
	t.byFirstBlock[s.blocks[0]] = s
	return s
}

// split cuts a span after n blocks and returns the head. The tail keeps the
// identity, since parts and later spans point to where a span ends.
func (t *spanTree) split(tail *span, n int) *span {
	head := *tail
	head.blocks, head.children, head.endsRequest = tail.blocks[:n:n], 1, false
	head.estimate = shape.BlockStart(tail.firstBlock+n) - shape.BlockStart(tail.firstBlock)

	tail.previous, tail.sibling = &head, 0
	tail.blocks, tail.firstBlock = tail.blocks[n:], tail.firstBlock+n
	tail.estimate = max(1, tail.estimate-head.estimate)

	t.byFirstBlock[head.blocks[0]], t.byFirstBlock[tail.blocks[0]] = &head, tail
	return &head
}
