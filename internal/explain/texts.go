package explain

import (
	"slices"
	"strings"
	"unicode"

	"github.com/tokentape/tokentape/internal/workload"
)

// textMemory keeps the latest new texts in each place, from a trace that has them.
type textMemory struct {
	latest map[place][]string
	bytes  int
}

const (
	textsPerPlace = 8
	maxTextBytes  = 64 << 20

	// A value that changes is at most so long, and a text has at most so many.
	longestValue = 256
	mostValues   = 8
	// Texts agree again if they have so many bytes in common.
	agreeBytes = 32
	// Less fixed text than this may be a common phrase.
	leastFixedBytes = 160
)

// A value is where a text first differs from an earlier one that it is otherwise like.
type value struct {
	text     string
	from, to int  // bytes
	redacted bool // the trace is
}

// label returns where the value's word begins, and the few words before it.
func (v *value) label() (from int, words string) {
	lead := max(0, v.from-quoteBytes)
	from = lead + strings.LastIndexAny(v.text[lead:v.from], " \t\n") + 1
	start := max(0, from-quoteBytes)
	if line := strings.LastIndexByte(v.text[start:from], '\n'); line >= 0 {
		start += line + 1
	} else if start > 0 {
		start += strings.IndexByte(v.text[start:from], ' ') + 1
	}
	return from, v.text[start:from]
}

// follows reports whether some words come shortly before the value.
func (v *value) follows(words string) bool {
	return strings.Contains(v.text[max(0, v.from-4*quoteBytes):v.from], words)
}

// judge compares a text with the earlier ones in its place, and remembers it. Tokens
// are those of it that lie beyond the shared start.
func (m *textMemory) judge(at place, text string, p *workload.Passage, tokens int) (v verdict) {
	size, best := p.End-p.Start, -1
	for _, earlier := range m.latest[at] {
		if earlier == text {
			if v = (verdict{}); at.behind {
				v = verdict{repeated: tokens, whole: true, certain: true}
			}
			break
		}
		differs, fixed, toEnd := resemble(earlier, text)
		if fixed < leastFixedBytes {
			fixed = 0
		}
		if fixed <= best || fixed == 0 && !toEnd {
			continue
		}
		if at.behind && fixed > 0 {
			fixed += differs.from
		}
		v, best = verdict{repeated: min(tokens, size*fixed/len(text)), whole: toEnd, certain: true}, fixed
		v.blame = change{kind: VolatilePrefix, value: &differs}
	}
	m.keep(at, text)
	return v
}

func (m *textMemory) keep(at place, text string) {
	if m.latest == nil || m.bytes > maxTextBytes {
		m.latest, m.bytes = map[place][]string{}, 0
	}
	texts := m.latest[at]
	if slices.Contains(texts, text) {
		return
	}
	if len(texts) == textsPerPlace {
		m.bytes, texts = m.bytes-len(texts[0]), slices.Delete(texts, 0, 1)
	}
	m.latest[at], m.bytes = append(texts, strings.Clone(text)), m.bytes+len(text)
}

// resemble returns where a text first differs from an earlier one, how many later bytes
// it has in common with it, and whether it differs by no more than short values.
func resemble(earlier, text string) (first value, fixed int, toEnd bool) {
	start := commonPrefix(earlier, text)
	first = value{text: text, from: start, to: min(len(text), start+agreeBytes)}
	a, b := earlier[start:], text[start:]
	for n := range mostValues {
		inA, inB, agree := agreeAgain(a, b)
		if !agree {
			// A value at the end follows something fixed, if only its label.
			return first, fixed, max(len(a), len(b)) <= 2*agreeBytes && start+fixed >= agreeBytes/4
		}
		if n == 0 {
			first.to = start + inB
		}
		run := commonPrefix(a[inA:], b[inB:])
		if fixed, a, b = fixed+run, a[inA+run:], b[inB+run:]; a == "" && b == "" {
			return first, fixed, true
		}
	}
	return first, fixed, false
}

// agreeAgain finds where two texts that begin differently go on alike.
func agreeAgain(a, b string) (inA, inB int, found bool) {
	near := b[:min(len(b), longestValue+2*agreeBytes)]
	for ; inA <= longestValue && inA+agreeBytes <= len(a); inA += agreeBytes {
		if inB = strings.Index(near, a[inA:inA+agreeBytes]); inB < 0 {
			continue
		}
		for inA > 0 && inB > 0 && a[inA-1] == b[inB-1] {
			inA, inB = inA-1, inB-1
		}
		return inA, inB, true
	}
	return 0, 0, false
}

func commonPrefix(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// quoteBytes bounds both the words before a value and the value.
const quoteBytes = 32

// quote returns the value's form, with 0 for each digit and x for each letter, after
// the words before it if those may be shown. What varies never is.
func (v *value) quote(labelled bool) string {
	from, words := v.label()
	to := min(len(v.text), v.to+quoteBytes, from+2*quoteBytes)
	if end := max(from, min(v.to, to)); strings.ContainsAny(v.text[end:to], " \t\n") {
		to = end + strings.IndexAny(v.text[end:to], " \t\n")
	}
	var quoted strings.Builder
	for i, c := range words + v.text[from:to] {
		switch hidden := !labelled || i >= len(words); {
		case c == unicode.ReplacementChar:
		case unicode.IsNumber(c): // the part of a date that has not changed yet, too
			quoted.WriteByte('0')
		case hidden && (c > unicode.MaxASCII || unicode.IsLetter(c)):
			quoted.WriteByte('x')
		default:
			quoted.WriteRune(c)
		}
	}
	return strings.Join(strings.Fields(quoted.String()), " ")
}
