package workload

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/tokentape/tokentape/internal/base/compact"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/storage/scratch"
)

// spanBuilder holds what spans need only while a trace is read. Their blocks' hashes
// would be most of a workload, so they go to a file: a digest tells whether a text has
// a whole span, and the hashes are read back only to split one.
type spanBuilder struct {
	spans  *spanTable
	notes  compact.Table[noteField] // by span
	hashes scratch.File
	err    error // the file's first

	bytes    []byte
	recalled []uint64
	recallAt int64
}

type noteField uint8

const (
	noteDigest  noteField = iota
	noteSession           // the first to send it
	noteChildren
	noteOffset // of its hashes
)

const hashBytes = 8

func (n *spanBuilder) add() (span, compact.Row[noteField]) { return n.spans.add(), n.notes.Add() }

func (n *spanBuilder) note(s span) compact.Row[noteField] { return n.notes.Row(int(s.id)) }

func (n *spanBuilder) sentFirstBy(s span, session int) bool {
	return n.note(s).Int(noteSession) == session
}

// hold gives a span its blocks, whose hashes are at an offset in the file.
func (n *spanBuilder) hold(s span, hashes []uint64, offset int64) {
	s.Set(spanBlocks, len(hashes))
	n.note(s).SetUint(noteDigest, mix.Of(hashes...))
	n.note(s).SetUint(noteOffset, uint64(offset))
}

func (n *spanBuilder) store(hashes []uint64) (offset int64) {
	offset, n.bytes = n.hashes.Size(), n.bytes[:0]
	for _, h := range hashes {
		n.bytes = binary.LittleEndian.AppendUint64(n.bytes, h)
	}
	_, err := n.hashes.Write(n.bytes)
	n.err = cmp.Or(n.err, err)
	return offset
}

// recall returns a span's hashes, which are good until the next call.
func (n *spanBuilder) recall(s span) (hashes []uint64, offset int64) {
	offset, count := int64(n.note(s).Uint(noteOffset)), s.blocks()
	if offset != n.recallAt || count > len(n.recalled) {
		n.bytes = slices.Grow(n.bytes[:0], count*hashBytes)[:count*hashBytes]
		_, err := n.hashes.ReadAt(n.bytes, offset)
		n.err, n.recallAt, n.recalled = cmp.Or(n.err, err), offset, n.recalled[:0]
		for h := range slices.Chunk(n.bytes, hashBytes) {
			n.recalled = append(n.recalled, binary.LittleEndian.Uint64(h))
		}
	}
	return n.recalled[:count], offset
}

// common counts the blocks that a span has in common with a text that begins as it does.
func (n *spanBuilder) common(s span, text []uint64) int {
	if all := s.blocks(); all <= len(text) && mix.Of(text[:all]...) == n.note(s).Uint(noteDigest) {
		return all
	}
	hashes, _ := n.recall(s)
	common := 1
	for common < min(len(text), len(hashes)) && text[common] == hashes[common] {
		common++
	}
	return common
}

// tree is a radix tree of chained hashes. A hash stands for everything before it
// too, so one index serves for the children of every span.
type tree struct {
	*spanBuilder
	byHash *compact.Index[uint64]
	roots  int
}

func newTree(n *spanBuilder) tree {
	return tree{spanBuilder: n, byHash: compact.NewIndex(func(id int) uint64 { return n.spans.Row(id).Uint(spanFirstHash) })}
}

func (t *tree) find(hash uint64) (s span, found bool) {
	id, found := t.byHash.Find(hash)
	return t.spans.at(spanID(max(id, 0))), found
}

// addAfter adds a span after another, or at the root.
func (t *tree) addAfter(after spanID, start, estimate, session int) span {
	s, note := t.add()
	if after == 0 {
		s.Set(spanSibling, t.roots)
		t.roots++
	} else {
		parent := t.notes.Row(int(after))
		s.Set(spanSibling, parent.Int(noteChildren))
		parent.Set(noteChildren, parent.Int(noteChildren)+1)
	}
	s.Set(spanPrevious, int(after))
	s.Set(spanStart, start)
	s.Set(spanEstimate, estimate)
	note.Set(noteSession, session)
	return s
}

// splitOff puts a copy of a span before it, and returns the copy. The tail keeps the
// identity, since parts and later spans point to where a span ends.
func (t *tree) splitOff(tail span, tailHash uint64) (head span) {
	head, note := t.add()
	for f := range spanFields {
		head.SetUint(f, tail.Uint(f))
	}
	head.SetUint(spanMarks, head.Uint(spanMarks)&^uint64(markEndsRequest|markEndsText|markPrecedesEnd|markForksInside|markIndexed))
	note.Set(noteSession, t.note(tail).Int(noteSession))
	note.Set(noteChildren, 1)
	t.byHash.Put(int(head.id))

	tail.Set(spanPrevious, int(head.id))
	tail.Set(spanSibling, 0)
	tail.SetUint(spanFirstHash, tailHash)
	t.byHash.Put(int(tail.id))
	return head
}

// textTree is the tree of the texts in bodies.
type textTree struct {
	tree
	ends      *compact.Index[uint64] // each text's last span, by its last hash
	unspelled int                    // spans
}

func newTextTree(n *spanBuilder) textTree {
	return textTree{tree: newTree(n), ends: compact.NewIndex(func(id int) uint64 { return n.spans.Row(id).Uint(spanLastHash) })}
}

// insert records that a session sent a text after a span. It returns the text's
// last span, and the last one that had been sent before.
func (t *textTree) insert(after spanID, text shape.Text, session int) (end, known spanID) {
	end = after
	for done := 0; done < len(text.Blocks); {
		rest := text.Blocks[done:]
		s, found := t.find(rest[0])
		// Only an edited trace has one hash in two places; it gets two spans.
		if !found || s.start() != done || done > 0 && s.previous() != end {
			if done > 0 {
				t.spans.at(end).mark(markForksInside, true)
			}
			s = t.addAfter(end, done, text.Tokens-shape.BlockStart(done), session)
			s.SetUint(spanFirstHash, rest[0])
			s.SetUint(spanLastHash, rest[len(rest)-1])
			t.hold(s, rest, t.store(rest))
			t.byHash.Put(int(s.id))
			return s.id, known
		}
		if common := t.common(s, rest); common < s.blocks() {
			s = t.split(s, common)
		}
		if !t.sentFirstBy(s, session) {
			s.mark(markShared, true)
		}
		end, known, done = s.id, s.id, done+s.blocks()
	}
	return end, known
}

// split cuts a span after n blocks and returns the head.
func (t *textTree) split(tail span, n int) span {
	hashes, offset := t.recall(tail)
	head := t.splitOff(tail, hashes[n])
	head.SetUint(spanLastHash, hashes[n-1])
	head.Set(spanEstimate, shape.BlockStart(head.start()+n)-shape.BlockStart(head.start()))
	t.hold(head, hashes[:n], offset)

	tail.Set(spanStart, head.start()+n)
	tail.Set(spanEstimate, max(1, tail.estimate()-head.estimate()))
	t.hold(tail, hashes[n:], offset+int64(n)*hashBytes)
	head.mark(markPrecedesEnd, tail.isLastBlock())
	return head
}

// ended notes that a message's text or a prompt ends with a span.
func (t *textTree) ended(id spanID) {
	s := t.spans.at(id)
	if s.mark(markEndsText, true); s.isLastBlock() {
		t.spans.at(s.previous()).mark(markPrecedesEnd, true)
	}
}

// followsEnd reports whether a span begins in a block in which a text ends.
func (t *textTree) followsEnd(s span) bool {
	return s.start() > 0 && t.spans.at(s.previous()).is(markPrecedesEnd)
}

// isLastBlock reports whether the span is just the last block of a longer text.
func (s span) isLastBlock() bool { return s.is(markEndsText) && s.blocks() == 1 && s.start() > 0 }

// blockTokens is the estimated tokens of a text's nth block, if it is full.
func blockTokens(n int) int { return shape.BlockStart(n+1) - shape.BlockStart(n) }
