package workload

import (
	"fmt"

	"github.com/tokentape/tokentape/internal/privacy/shape"
)

// add is insert for a text that may be abridged, or may have been when it first came.
func (t *textTree) add(after spanID, text shape.Text, session int) (end, known spanID) {
	id, found := 0, false
	if text.Abridged || t.unspelled > 0 {
		id, found = t.findEnd(after, text.Last())
	}
	switch {
	case found && (text.Abridged || t.spans.at(spanID(id)).is(markUnspelled)):
		t.sendAgain(spanID(id), session)
		return spanID(id), spanID(id)
	case text.Abridged:
		end, known = t.insertUnspelled(after, text, session)
	default:
		end, known = t.insert(after, text, session)
	}
	if s := t.spans.at(end); !s.is(markIndexed) {
		s.mark(markIndexed, true)
		t.ends.Put(int(end))
	}
	return end, known
}

// findEnd first tries the span that was added after the text before, which in history it mostly is.
func (t *textTree) findEnd(after spanID, last uint64) (id int, found bool) {
	if next := int(after) + 1; next < t.spans.Len() {
		if s := t.spans.at(spanID(next)); s.Uint(spanLastHash) == last && s.is(markIndexed) {
			return next, true
		}
	}
	return t.ends.Find(last)
}

// sendAgain records that a session sent the whole of a known text.
func (t *textTree) sendAgain(end spanID, session int) {
	// Whoever sent a span sent those before it, so they are shared if it is.
	for s := t.spans.at(end); !s.is(markShared); s = t.spans.at(s.previous()) {
		if t.sentFirstBy(s, session) && s.id == end {
			return
		}
		if s.mark(markShared, !t.sentFirstBy(s, session)); s.start() == 0 {
			return
		}
	}
}

// insertUnspelled adds an abridged text whose full form has not come: a reply that is sent
// back, or history from before the trace was cut. What it leaves out becomes one span.
func (t *textTree) insertUnspelled(after spanID, text shape.Text, session int) (end, known spanID) {
	kept := len(text.Blocks) - 1
	end, known = t.insert(after, shape.Text{Tokens: shape.BlockStart(kept), Blocks: text.Blocks[:kept]}, session)
	s := t.addAfter(end, kept, text.Tokens-shape.BlockStart(kept), session)
	s.SetUint(spanFirstHash, text.Last())
	s.SetUint(spanLastHash, text.Last())
	s.mark(markUnspelled, true)
	t.unspelled++
	return s.id, known
}

// noteAbridged counts a request whose history has lost its blocks. A reply's do not
// matter: nothing else begins as it does.
func (l *loader) noteAbridged(s slot, end, known spanID) {
	w := l.workload
	w.abridged = true
	if known != end && !s.kind.isAssistant() && !s.kind.isCall() && !s.kind.isReasoning() && l.lastCut != w.Len()+1 {
		l.lastCut = w.Len() + 1
		w.cutHistories++
	}
}

func (w *Workload) cutWarning() string {
	return fmt.Sprintf("%d requests repeat history that an earlier part of the recording spells out; without it, texts that only begin alike "+
		"may be taken to share less than they did: read whole files, or cut them with 'tokentape convert'", w.cutHistories)
}
