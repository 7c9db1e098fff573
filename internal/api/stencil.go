package api

import (
	"bytes"
	"slices"
)

// A larger event is not a token's, and is not worth keeping for each stream.
const maxStencil = 1 << 10

// A stencil is the last event with its text cut out. Most events repeat the one
// before but for that string, and then they need no parsing: whatever else they
// say has just been said.
type stencil struct {
	around []byte // the event without the string's content; empty if there is no stencil
	hole   int    // where that content stood
	index  int    // of the choice
	delta  delta
	adds   int // deltas that the event gave

	unescaped []byte
}

// note is told of each delta while an event is parsed.
func (s *stencil) note(index int, d delta) {
	s.index, s.delta = index, d
	s.adds++
}

// cut makes the stencil of an event that was parsed, if one string was all its output.
func (s *stencil) cut(event []byte) {
	d, adds := s.delta, s.adds
	s.around, s.adds = s.around[:0], 0
	from := d.source
	if adds != 1 || !from.Editable() || d.size() != len(from.Value) || len(d.calls) > 1 || len(event) > maxStencil || !valid(view(event)) {
		s.delta = delta{}
		return
	}
	s.hole = from.start + 1
	s.around = append(append(slices.Grow(s.around, len(event)), event[:s.hole]...), event[from.end-1:]...)
}

// match returns the delta of an event that fits the stencil. It is valid until the next call.
func (s *stencil) match(event []byte) (d delta, fits bool) {
	size := len(event) - len(s.around)
	if len(s.around) == 0 || size <= 0 || !bytes.HasPrefix(event, s.around[:s.hole]) || !bytes.HasSuffix(event, s.around[s.hole:]) {
		return d, false
	}
	text, literal := view(event[s.hole:s.hole+size]), true
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i, literal = i+1, false
		case c == '\\', c == '"', c < ' ':
			return d, false
		}
	}
	if !literal {
		s.unescaped = appendUnescaped(s.unescaped[:0], text)
		text = view(s.unescaped)
	}
	switch d = s.delta; {
	case d.content != "":
		d.content = text
	case d.reasoning != "":
		d.reasoning = text
	default:
		d.calls[0].arguments = text
	}
	return d, text != ""
}
