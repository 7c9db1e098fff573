package redact

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A joint is what stands between two groups of a number's digits.
type joint int

const (
	plainJoint  joint = iota // a separator that people use, as it is
	markedJoint              // the same, or nothing, with emphasis or inline tags around it
	oddJoint                 // other punctuation or spacing, or the edge of a cell
	listJoint                // a comma, a colon or a new line, which mostly part two numbers
)

var (
	jointSet   = setOf(" \t\r\n-./()[]*_~`|+,:'\\")
	raisedDots = []string{"·", "•", "・"}
	inlineTags = wordSet("a b i u s em strong span code tt font mark small big wbr nobr bdi kbd")
)

const maxJointChars = 8

// jointAt reads from the end of one group of digits to the start of the next,
// which is zero if there is none. It also gives the separator that it reads as.
func jointAt(text string, from int) (kind joint, reads string, next int) {
	switch c := byteAt(text, from); { // the commonest, in dates, times and JSON
	case c == '-' && digits.at(text, from+1):
		return plainJoint, "-", from + 1
	case c == ':' && digits.at(text, from+1):
		return listJoint, " ", from + 1
	case c == '"', c == ',' && strings.HasPrefix(text[from:], `, "`):
		return 0, "", 0
	}
	var visible [maxJointChars]byte
	size := 0
	for next = from; !digits.at(text, next); {
		if next >= min(len(text), from+maxTag) || size == len(visible) {
			return 0, "", 0
		}
		c, length := text[next], 1
		if letters[c] {
			return 0, "", 0
		}
		tag, tagEnd := tagAt(text, next)
		switch {
		case tag != "" && inlineTags[strings.TrimPrefix(tag, "/")]:
			kind, length = max(kind, markedJoint), tagEnd-next
		case tag != "":
			kind, length = max(kind, oddJoint), tagEnd-next
		case c >= utf8.RuneSelf:
			var r rune
			if r, length = utf8.DecodeRuneInString(text[next:]); !unicode.IsPunct(r) && !unicode.IsSymbol(r) && r != 'ー' {
				return 0, "", 0
			}
			kind = max(kind, oddJoint)
		case !jointSet[c]:
			return 0, "", 0
		case emphasisSet[c] || c == '`':
			kind = max(kind, markedJoint)
		default:
			visible[size], size = c, size+1
		}
		next += length
	}
	written := string(visible[:size])
	usual := slices.Index(separators[:], written)
	operator := size == 0 && next-from == 1 || kind == markedJoint && strings.Contains(text[from:next], " * ")
	switch {
	case slices.Contains(raisedDots, text[from:next]):
		return markedJoint, ".", next
	case strings.ContainsAny(written, ",:'\n"):
		return listJoint, " ", next
	case kind == oddJoint, operator, size > 0 && usual < 0:
		return oddJoint, " ", next
	case size == 0:
		return kind, "", next
	}
	return kind, separators[usual], next
}

// scatteredAt finds the cards and phone numbers among the digits that start at
// i, when markup or unusual punctuation parts them. It also returns where those end.
func scatteredAt(found []Finding, text string, folded []byte, i int) ([]Finding, int) {
	var has [listJoint + 1]bool
	count, cardSized, end := 0, 0, i
	for at, groups := i, 0; at >= i && groups < 2*maxGroups; groups++ {
		end = digits.after(text, at)
		count += end - at
		if end-at >= 4 && end-at <= 6 {
			cardSized++
		}
		var kind joint
		if kind, _, at = jointAt(text, end); at == 0 {
			break
		}
		has[kind] = true
	}
	// Most are rows of figures, of which isCredible would take nothing.
	all := number{text: text, lower: folded, groups: []group{{i, end}}}
	switch {
	case count < minPhone:
		return found, end
	case has[markedJoint]:
	case has[oddJoint] && (cardSized >= 3 || strings.ContainsAny(text[max(0, markupBefore(text, i)-1):end], "+(") || all.near(phoneWords, 24, 0)):
	case (has[oddJoint] || has[listJoint]) && count >= minCard && all.near(cardWords, labelReach, 0):
	default:
		return found, end
	}
	v, first := joined(text, i, end)
	lower := fold(v.text)
	var room [maxGroups]group
	var inView []Finding
	for at := first; at < v.marks[len(v.marks)-1].view; at++ {
		if digits[v.text[at]] {
			inView, at = numbersAt(inView, v.text, lower, at, &room)
		}
	}
	for _, f := range inView {
		if source := v.toSource([]Finding{f})[0]; isCredible(text, source, numberIn(v.text, lower, f)) {
			found = append(found, source)
		}
	}
	return found, end
}

// joined returns the digits from start to end with their joints as they read,
// amid the text that may label them, and where they start in that.
func joined(text string, start, end int) (v view, first int) {
	from := labelStart(text, start, labelReach)
	out := []byte(text[from:start])
	v.marks = []mark{{view: 0, source: from}}
	// A plus sign or a bracket may have markup of its own.
	lead := markupBefore(text, start)
	if c := byteAt(text, lead-1); lead > from && lead < start && (c == '+' || c == '(') {
		out = out[:lead-from]
		v.marks = append(v.marks, mark{view: len(out), source: start, dropped: true})
	}
	first = len(out)
	for at := start; ; {
		stop := digits.after(text, at)
		out = append(out, text[at:stop]...)
		_, reads, next := jointAt(text, stop)
		if stop >= end {
			v.marks = append(v.marks, mark{view: len(out), source: stop})
			break
		}
		out, at = append(out, reads...), next
		v.marks = append(v.marks, mark{view: len(out), source: at, dropped: reads == ""})
	}
	v.text = string(append(out, text[end:min(len(text), end+labelReach)]...))
	return v, first
}

// markupBefore returns the start of the emphasis or the tag that ends at i.
func markupBefore(text string, i int) int {
	if byteAt(text, i-1) == '>' {
		from := max(0, i-maxTag)
		if open := strings.LastIndexByte(text[from:i], '<'); open >= 0 {
			if _, end := tagAt(text, from+open); end == i {
				return from + open
			}
		}
	}
	return emphasisSet.before(text, i, 3)
}

func numberIn(text string, lower []byte, f Finding) number {
	n := number{text: text, lower: lower}
	for at := f.Start; at < f.End; at++ {
		if end := digits.after(text, at); end > at {
			n.groups, at = append(n.groups, group{at, end}), end
		}
	}
	return n
}

// isCredible asks more of a number the less its joints are like a number's own,
// since a row of figures has the same ones.
func isCredible(text string, f Finding, n number) bool {
	worst := plainJoint
	for at := f.Start; at < f.End; at++ {
		if digits[text[at]] && !digits.at(text, at+1) && at+1 < f.End {
			kind, _, next := jointAt(text, at+1)
			worst, at = max(worst, kind), max(at, next-1)
		}
	}
	switch {
	case worst == plainJoint:
		return byteAt(n.text, n.start()-1) == '+' && f.Type == Phone
	case worst == markedJoint:
		return f.Type == Card || f.Type == Phone || f.Type == SSN
	case f.Type == Card && worst == listJoint:
		inArray := strings.HasSuffix(strings.TrimRight(n.text[:n.start()], " \t\r\n"), "[")
		return n.isPrintedLikeACard() && n.near(cardWords, labelReach, 0) && !inArray
	case f.Type == Card:
		alone := !digits.at(n.text, n.start()-2) && !digits.at(n.text, n.end()+1)
		return n.near(cardWords, labelReach, 0) || n.isPrintedLikeACard() && alone && (!n.isYear(0) || !n.isYear(1))
	case f.Type == Phone && worst == oddJoint:
		return n.count() >= 10 && (n.hasPlus() || n.isBracketed() || n.near(phoneWords, 24, 0))
	}
	return false
}

func (n number) isPrintedLikeACard() bool {
	return n.sized(4, 4, 4, 4) || n.sized(4, 6, 5) || n.sized(4, 6, 4) || n.sized(4, 4, 4, 4, 3)
}
