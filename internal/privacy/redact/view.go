package redact

import (
	"encoding/binary"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A view is a text with its escapes undone, however many times over it was
// quoted. Rules run on the view, and what they find is replaced in the source:
// a finding never splits an escape, so JSON stays JSON at every depth.
type view struct {
	text  string
	marks []mark
}

// mark is the end of an escape, in the view and in the source.
type mark struct {
	view, source int
	dropped      bool // the view has nothing for it
}

func (v view) differs() bool { return len(v.marks) > 0 }

// Spellings that would hide an address or the groups of a number.
var respellings = map[string]rune{
	"%40": '@', "%2B": '+', "\u00a0": ' ', "\u2007": ' ', "\u2009": ' ', "\u202f": ' ',
	"\u2010": '-', "\u2011": '-', "\u2012": '-',
}

func decode(source string) view {
	var out []byte
	var marks []mark
	var done int
	starts := escapeFinder{text: source, starts: "\\%\xc2\xe2"}
	for i := starts.next(0); i < len(source); {
		r, n := unescape(source[i:])
		if n == 0 {
			i = starts.next(i + 1)
			continue
		}
		if out == nil {
			out = make([]byte, 0, len(source))
		}
		out = append(out, source[done:i]...)
		out = utf8.AppendRune(out, r)
		done = i + n
		marks = append(marks, mark{view: len(out), source: done})
		i = starts.next(done)
	}
	if marks == nil {
		return view{text: source}
	}
	return view{string(append(out, source[done:]...)), marks}
}

// An escapeFinder remembers where each of a few bytes comes next, so that it
// searches the text only once for each.
type escapeFinder struct {
	text, starts string
	after        [5]int // that place plus one; zero before the first search
}

// next returns the first place at or after from where an escape may start, or
// the text's length.
func (f *escapeFinder) next(from int) int {
	first := len(f.text)
	for k := range len(f.starts) {
		if f.after[k] <= from {
			f.after[k] = len(f.text) + 1
			if i := strings.IndexByte(f.text[from:], f.starts[k]); i >= 0 {
				f.after[k] = from + i + 1
			}
		}
		first = min(first, f.after[k]-1)
	}
	return first
}

// unescape returns the character that starts s and its length, or a length of
// zero if it stands for itself.
func unescape(s string) (rune, int) {
	if s[0] != '\\' {
		n := min(3, len(s))
		if s[0] == 0xc2 {
			n = min(2, n)
		}
		if r, ok := respellings[s[:n]]; ok {
			return r, n
		}
		return 0, 0
	}
	n := len(s) - len(strings.TrimLeft(s, `\`))
	if n == len(s) {
		return '\\', n
	}
	if i := strings.IndexByte(`"/bfnrt`, s[n]); i >= 0 {
		return rune("\"/\b\f\n\r\t"[i]), n + 1
	}
	if s[n] == 'u' && n+5 <= len(s) {
		if code, err := strconv.ParseUint(s[n+1:n+5], 16, 16); err == nil {
			if r, ok := respellings[string(rune(code))]; ok {
				return r, n + 5
			}
			if r, size := lowSurrogate(s[n+5:]); size > 0 && utf16.IsSurrogate(rune(code)) {
				return utf16.DecodeRune(rune(code), r), n + 5 + size
			}
			return rune(code), n + 5
		}
	}
	return '\\', n
}

// lowSurrogate reads the second escape of a pair, if s starts with one.
func lowSurrogate(s string) (rune, int) {
	escape := strings.TrimLeft(s, `\`)
	if len(escape) == len(s) || len(escape) < 5 || escape[0] != 'u' {
		return 0, 0
	}
	code, err := strconv.ParseUint(escape[1:5], 16, 16)
	if err != nil || code < 0xdc00 || code > 0xdfff {
		return 0, 0
	}
	return rune(code), len(s) - len(escape) + 5
}

func (v view) toSource(found []Finding) []Finding {
	return v.move(found, func(m mark) (int, int) { return m.view, m.source })
}

func (v view) toView(found []Finding) []Finding {
	return v.move(found, func(m mark) (int, int) { return m.source, m.view })
}

func (v view) move(found []Finding, sides func(mark) (from, to int)) []Finding {
	if !v.differs() || len(found) == 0 {
		return found
	}
	// What was dropped at either edge of a finding stays outside it.
	at := func(offset int, isEnd bool) int {
		i := sort.Search(len(v.marks), func(i int) bool {
			from, _ := sides(v.marks[i])
			return from > offset || from == offset && isEnd && v.marks[i].dropped
		})
		if i == 0 {
			return offset
		}
		from, to := sides(v.marks[i-1])
		return to + offset - from
	}
	moved := make([]Finding, len(found))
	for i, f := range found {
		moved[i] = Finding{f.Type, at(f.Start, false), at(f.End, true)}
	}
	return moved
}

const highBits = 0x8080808080808080

// within sets the high bit of each of eight bytes that is in a range of ASCII.
// The additions set it from the first up, and past the last.
func within(word, first, last uint64) uint64 {
	const ones = 0x0101010101010101
	low := word &^ highBits
	return (low + (0x80-first)*ones) &^ (low + (0x7f-last)*ones) &^ word & highBits
}

// fold lowers letters. Every byte keeps its place.
func fold(text string) []byte { return foldInto(nil, text) }

func foldInto(room []byte, text string) []byte {
	out := append(slices.Grow(room[:0], len(text)+8), text...)
	clear(out[len(out) : len(out)+8])
	var seen uint64
	for i := 0; i < len(out); i += 8 {
		word := binary.LittleEndian.Uint64(out[i : i+8])
		binary.LittleEndian.PutUint64(out[i:i+8], word|within(word, 'A', 'Z')>>2)
		seen |= word
	}
	if seen&highBits == 0 {
		return out
	}
	for i, r := range text {
		if r >= utf8.RuneSelf {
			if lower := unicode.ToLower(r); lower != r && utf8.RuneLen(lower) == utf8.RuneLen(r) {
				utf8.EncodeRune(out[i:], lower)
			}
		}
	}
	return out
}

type byteSet [256]bool

const (
	digitChars  = "0123456789"
	upperChars  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	letterChars = upperChars + "abcdefghijklmnopqrstuvwxyz"
)

var (
	digits  = setOf(digitChars)
	letters = setOf(letterChars)
	alnum   = setOf(digitChars + letterChars)
)

func setOf(chars string) (set byteSet) {
	for i := range len(chars) {
		set[chars[i]] = true
	}
	return set
}

// at reports whether text has a byte of the set at i, which may be out of range.
func (s *byteSet) at(text string, i int) bool { return i >= 0 && i < len(text) && s[text[i]] }

// after returns the end of the run that starts at i.
func (s *byteSet) after(text string, i int) int {
	for i < len(text) && s[text[i]] {
		i++
	}
	return i
}

// before returns the start of the run that ends at i, going back no more than limit.
func (s *byteSet) before(text string, i, limit int) int {
	for stop := max(0, i-limit); i > stop && s[text[i-1]]; {
		i--
	}
	return i
}

func (s *byteSet) all(text string) bool { return s.after(text, 0) == len(text) }

// only returns the bytes of text that are in the set.
func (s *byteSet) only(text string) string {
	kept := make([]byte, 0, len(text))
	for i := range len(text) {
		if s[text[i]] {
			kept = append(kept, text[i])
		}
	}
	return string(kept)
}

// byteAt is text[i], or zero out of range.
func byteAt(text string, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}
