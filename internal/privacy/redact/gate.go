package redact

import (
	"regexp/syntax"
	"unicode"
	"unicode/utf8"
)

// run is a stretch of at least so many bytes from one set. Nearly every secret
// has a long one, and looking for it costs a hundredth of running the rule.
type run struct {
	set    byteSet
	length int
}

func (r *run) in(text string) bool {
	// Test a place from its end, where one stray byte rules out the whole length.
	for start, good := 0, 0; start+r.length <= len(text); {
		i := start + r.length
		for i > good && r.set[text[i-1]] {
			i--
		}
		if i <= good {
			return true
		}
		start, good = i, start+r.length
	}
	return false
}

func (r *run) add(other *byteSet) {
	for c, member := range other {
		r.set[c] = r.set[c] || member
	}
}

// requiredRun returns the longest run without spaces that every match contains.
func requiredRun(re *syntax.Regexp) run {
	if whole := spanned(re); !whole.set[' '] {
		return whole
	}
	var best run
	switch {
	case re.Op == syntax.OpAlternate:
		for i, sub := range re.Sub {
			r := requiredRun(sub)
			best.add(&r.set)
			if i == 0 || r.length < best.length {
				best.length = r.length
			}
		}
	case re.Op == syntax.OpConcat, re.Op == syntax.OpCapture, re.Op == syntax.OpPlus, re.Op == syntax.OpRepeat && re.Min > 0:
		for _, sub := range re.Sub {
			if r := requiredRun(sub); r.length > best.length {
				best = r
			}
		}
	}
	return best
}

// spanned returns the bytes that a match can hold, and its least length.
func spanned(re *syntax.Regexp) (r run) {
	admit := func(low, high rune) {
		for c := low; c <= min(high, utf8.RuneSelf-1); c++ {
			r.set[c] = true
		}
		for c := utf8.RuneSelf; high >= utf8.RuneSelf && c < len(r.set); c++ {
			r.set[c] = true
		}
	}
	switch re.Op {
	case syntax.OpLiteral:
		for _, c := range re.Rune {
			admit(c, c)
			if re.Flags&syntax.FoldCase != 0 {
				admit(unicode.ToLower(c), unicode.ToLower(c))
				admit(unicode.ToUpper(c), unicode.ToUpper(c))
			}
		}
		r.length = len(re.Rune)
	case syntax.OpCharClass:
		for i := 0; i < len(re.Rune); i += 2 {
			// Ignoring case adds the long s and the Kelvin sign, which no key holds.
			if low, high := re.Rune[i], re.Rune[i+1]; low != high || low != 'ſ' && low != '\u212a' {
				admit(low, high)
			}
		}
		r.length = 1
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		admit(0, unicode.MaxRune)
		r.length = 1
	}
	for i, sub := range re.Sub {
		s := spanned(sub)
		r.add(&s.set)
		switch re.Op {
		case syntax.OpAlternate:
			if i == 0 || s.length < r.length {
				r.length = s.length
			}
		case syntax.OpRepeat:
			r.length = s.length * re.Min
		case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
			r.length += s.length
		}
	}
	return r
}
