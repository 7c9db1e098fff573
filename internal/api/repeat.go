package api

import (
	"bytes"
	"slices"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// A larger event is not a token's, and is not worth keeping for each stream.
const maxRepeatedEvent = 1 << 10

// lastEvent is a stream's last parsed event, with its text cut out. Most events
// repeat the one before but for that string, and then they need no parsing:
// whatever else they say has just been said.
type lastEvent struct {
	around []byte // the event without the string's content; empty if no event is kept
	textAt int    // where that content stood
	index  int    // of the choice
	delta  delta
	deltas int // that the event gave

	unescaped []byte
}

// note is told of each delta while an event is parsed.
func (e *lastEvent) note(index int, d delta) {
	e.index, e.delta = index, d
	e.deltas++
}

// keep remembers an event that was parsed, if one string was all its output.
func (e *lastEvent) keep(event []byte) {
	text := e.delta.source
	oneString := e.deltas == 1 && text.Editable() && e.delta.size() == len(text.Value) && len(e.delta.calls) <= 1
	e.around = e.around[:0]
	e.deltas = 0
	if !oneString || len(event) > maxRepeatedEvent || !jsonscan.Valid(jsonscan.View(event)) {
		e.delta = delta{}
		return
	}
	e.textAt = text.start + 1
	e.around = slices.Grow(e.around, len(event))
	e.around = append(e.around, event[:e.textAt]...)
	e.around = append(e.around, event[text.end-1:]...)
}

// repeatedBy returns the delta of an event that differs from the last in its text
// alone. It is valid until the next call.
func (e *lastEvent) repeatedBy(event []byte) (d delta, repeated bool) {
	size := len(event) - len(e.around)
	if len(e.around) == 0 || size <= 0 {
		return d, false
	}
	if !bytes.HasPrefix(event, e.around[:e.textAt]) || !bytes.HasSuffix(event, e.around[e.textAt:]) {
		return d, false
	}
	text := jsonscan.View(event[e.textAt : e.textAt+size])
	var escaped bool
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			escaped = true
			i++
		case c == '\\', c == '"', c < ' ':
			return d, false
		}
	}
	if escaped {
		e.unescaped = jsonscan.AppendUnescaped(e.unescaped[:0], text)
		text = jsonscan.View(e.unescaped)
	}
	d = e.delta
	switch {
	case d.content != "":
		d.content = text
	case d.reasoning != "":
		d.reasoning = text
	default:
		d.calls[0].arguments = text
	}
	return d, text != ""
}
