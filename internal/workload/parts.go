package workload

import (
	"slices"

	"github.com/tokentape/tokentape/internal/base/compact"
)

// part is a slot as the workload remembers it. Requests share the parts of a common
// prefix, so a long session costs memory for each turn once.
type part struct {
	previous partID
	end      spanID // the last span of its text; zero if it has none
	message  int32
	kind     kind
	tool     int32 // the number of a tool's name
}

// partID is a part's row plus one. Zero is none.
type partID int32

type partField uint8

const (
	partPrevious partField = iota
	partEnd
	partMessage // plus one
	partKind
	partTool
)

type partTable struct{ compact.Table[partField] }

func (t *partTable) at(id partID) part {
	row := t.Row(int(id) - 1)
	return part{partID(row.Uint(partPrevious)), spanID(row.Uint(partEnd)), int32(row.Uint(partMessage)) - 1, kind(row.Uint(partKind)), int32(row.Uint(partTool))}
}

func (t *partTable) add(p part) partID {
	row := t.Add()
	row.Set(partPrevious, int(p.previous))
	row.Set(partEnd, int(p.end))
	row.Set(partMessage, int(p.message)+1)
	row.Set(partKind, int(p.kind))
	row.Set(partTool, int(p.tool))
	return partID(t.Len())
}

// backward yields the request's parts, last first.
func (r *Request) backward(yield func(part) bool) {
	for id := r.last; id != 0; {
		p := r.workload.parts.at(id)
		if id = p.previous; !yield(p) {
			return
		}
	}
}

// parts returns the request's parts in order.
func (r *Request) parts() []part {
	parts := make([]part, 0, r.Messages+1)
	for p := range r.backward {
		parts = append(parts, p)
	}
	slices.Reverse(parts)
	return parts
}

// appendSpans adds the spans of a part's text, in order.
func (r *Request) appendSpans(spans []span, p part) []span {
	start := len(spans)
	spans = r.workload.spans.appendText(spans, p.end)
	slices.Reverse(spans[start:])
	return spans
}

// overhead is the tokens that the template adds to the request.
func (r *Request) overhead() (tokens int) {
	if r.rendering.cost == [kinds]int{} {
		return 0
	}
	for p := range r.backward {
		tokens += r.rendering.cost[p.kind]
	}
	return tokens
}

// rendered returns the spans that count towards the prompt, in order, in a buffer's room.
func (r *Request) rendered(buffer []span) []span {
	spans := buffer[:0]
	for p := range r.backward {
		if !r.rendering.dropped[p.kind] {
			spans = r.workload.spans.appendText(spans, p.end)
		}
	}
	slices.Reverse(spans)
	return spans
}

// through counts the spans up to and including one, or none if it is not among them.
func through(spans []span, last spanID) int {
	return slices.IndexFunc(spans, func(s span) bool { return s.id == last }) + 1
}
