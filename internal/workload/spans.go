package workload

import "github.com/tokentape/tokentape/internal/base/compact"

// span is a run of blocks within one text that every request holds whole or not
// at all. Sizing and filler work on spans, which are far fewer than blocks.
type span struct {
	id spanID
	compact.Row[spanField]
}

// spanID is a span's row. Zero is none.
type spanID int32

type spanField uint8

const (
	spanPrevious spanField = iota // in the chain; of the same text unless spanStart is zero
	spanStart                     // its first block's place in the text
	spanMarks
	spanEstimate
	spanBlocks
	spanSibling // its number among the spans that follow the previous one
	spanFirstHash
	spanLastHash
	spanFields
)

// mark is a fact about a span.
type mark uint16

const (
	markMedia  mark = 1 << iota // an image or the like, whose tokens have no estimate
	markShared                  // several sessions sent it
	markEndsRequest
	markEndsText    // a message's text or a prompt
	markPrecedesEnd // a text ends one block after it
	markForksInside // a text parts ways with another in the block after it
	markIndexed     // a text ends with it, and can be found by its last hash
	markUnspelled   // its blocks are unknown
)

func (s span) previous() spanID { return spanID(s.Uint(spanPrevious)) }
func (s span) start() int       { return s.Int(spanStart) }
func (s span) blocks() int      { return s.Int(spanBlocks) }
func (s span) estimate() int    { return s.Int(spanEstimate) }
func (s span) hash() uint64     { return s.Uint(spanFirstHash) }
func (s span) is(m mark) bool   { return mark(s.Uint(spanMarks))&m != 0 }

func (s span) mark(m mark, on bool) {
	if s.is(m) != on {
		s.SetUint(spanMarks, s.Uint(spanMarks)^uint64(m))
	}
}

// spanTable holds a workload's spans. Its first row stands for none, and stays zero.
type spanTable struct{ compact.Table[spanField] }

func (t *spanTable) at(id spanID) span { return span{id, t.Row(int(id))} }

func (t *spanTable) add() span { return span{spanID(t.Len()), t.Add()} }

// appendText adds the spans of the text that ends with one, last first.
func (t *spanTable) appendText(spans []span, end spanID) []span {
	for end != 0 {
		s := t.at(end)
		if spans, end = append(spans, s), s.previous(); s.start() == 0 {
			break
		}
	}
	return spans
}
