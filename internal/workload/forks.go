package workload

import (
	"cmp"
	"slices"
)

// mendForks gives texts that part ways inside a block what they shared of that
// block, which its hash hides. It returns the spans after which a text grew.
func (t *textTree) mendForks(betweenBlocks bool) (grew map[spanID]bool) {
	var branches []span
	for id := range t.spans.Len() {
		if s := t.spans.at(spanID(id)); s.start() > 0 && t.spans.at(s.previous()).is(markForksInside) {
			branches = append(branches, s)
		}
	}
	slices.SortFunc(branches, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.previous(), b.previous()), cmp.Compare(a.Int(spanSibling), b.Int(spanSibling)))
	})

	grew = map[spanID]bool{}
	for len(branches) > 0 {
		stem, n := t.spans.at(branches[0].previous()), 1
		for n < len(branches) && branches[n].previous() == stem.id {
			n++
		}
		switch {
		case n == 1:
		case grows(branches[:n]):
			t.join(branches[:n])
			grew[stem.id] = true
		case !betweenBlocks && !stem.is(markEndsText): // or it would lengthen the text that ends there
			shareHalf(stem, branches[:n])
		}
		branches = branches[n:]
	}
	return grew
}

// grows reports whether each branch, in the order of sending, ends within the
// block and is outgrown by the next. That is how appending to a text looks.
func grows(branches []span) bool {
	for i, next := range branches[1:] {
		if !branches[i].isLastBlock() || next.isLastBlock() && next.estimate() <= branches[i].estimate() {
			return false
		}
	}
	return true
}

// join makes each branch go on from the end of the one before it.
func (t *textTree) join(branches []span) {
	for i := len(branches) - 1; i > 0; i-- {
		earlier, s := branches[i-1], branches[i]
		s.Set(spanPrevious, int(earlier.id))
		s.Set(spanEstimate, max(1, s.estimate()-earlier.estimate()))
		if s.is(markShared) || !t.sentFirstBy(earlier, t.note(s).Int(noteSession)) {
			earlier.mark(markShared, true)
		}
	}
}

// shareHalf puts a fork in the middle of its block, where it is on average.
func shareHalf(stem span, branches []span) {
	room := blockTokens(branches[0].start())
	for _, s := range branches {
		room = min(room, s.estimate())
	}
	half := (room - 1) / 2
	stem.Set(spanEstimate, stem.estimate()+half)
	for _, s := range branches {
		s.Set(spanEstimate, s.estimate()-half)
	}
}
