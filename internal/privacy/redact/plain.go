package redact

import (
	"encoding/binary"
	"html"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A reading is a part of a text as a person sees it: with URL encoding, HTML entities
// and Markdown's escapes undone, without colour codes and invisible characters, and with ASCII
// for every other form of a digit, letter, space or mark.
//
// The rules see it besides the text and not in its place, since %20 or &lt; may
// as well be part of a password.
type reading struct {
	start  int
	layers []view // each of the one before it
}

const (
	maxEncodings = 3   // one inside the other
	readingReach = 160 // around a respelled character, before it is rounded to lines
)

// readings returns the runs of lines that read otherwise than they are written.
func readings(text string) []reading {
	var all []reading
	marks := respell(text).marks
	for i, done := 0, 0; i < len(marks); {
		start := max(done, marks[i].source-readingReach)
		start = done + strings.LastIndexByte(text[done:start], '\n') + 1
		end := start
		for ; i < len(marks) && marks[i].source-readingReach <= end || end == start; i++ {
			if reach := marks[i].source + readingReach; reach > end {
				end = lineEnd(text, min(len(text), reach))
			}
		}
		all, done = append(all, read(text[start:end], start)), end
	}
	return all
}

func lineEnd(text string, from int) int {
	if i := strings.IndexByte(text[from:], '\n'); i >= 0 {
		return from + i
	}
	return len(text)
}

func read(text string, start int) reading {
	r := reading{start: start, layers: []view{{text: text}}}
	for range maxEncodings {
		respelled := respell(r.text())
		if !respelled.differs() {
			break
		}
		r.layers = append(r.layers, respelled, decode(respelled.text))
	}
	return r
}

func (r reading) text() string { return r.layers[len(r.layers)-1].text }

func (r reading) toSource(found []Finding) []Finding {
	for i := len(r.layers) - 1; i >= 0; i-- {
		found = r.layers[i].toSource(found)
	}
	for i := range found {
		found[i].Start += r.start
		found[i].End += r.start
	}
	return found
}

// respell undoes one layer of encoding.
func respell(source string) view {
	var out []byte
	var marks []mark
	done := 0
	starts, wide := escapeFinder{text: source, starts: "%&[\x1b\\"}, nextWide(source, 0)
	for i := 0; ; {
		if wide < i {
			wide = nextWide(source, i)
		}
		if i = min(wide, starts.next(i)); i == len(source) {
			break
		}
		plain, n := respelling(source[i:])
		if n == 0 {
			_, n = utf8.DecodeRuneInString(source[i:])
			i += n
			continue
		}
		before := source[done:i]
		if source[i] == '[' {
			before = trimWrittenEscape(before)
		}
		out = append(append(out, before...), plain...)
		i += n
		done = i
		marks = append(marks, mark{view: len(out), source: done, dropped: plain == ""})
	}
	if marks == nil {
		return view{text: source}
	}
	return view{string(append(out, source[done:]...)), marks}
}

// nextWide returns the place of the next byte outside ASCII, or the text's length.
func nextWide(text string, i int) int {
	for i+8 <= len(text) && binary.LittleEndian.Uint64([]byte(text[i:i+8]))&highBits == 0 {
		i += 8
	}
	for i < len(text) && text[i] < utf8.RuneSelf {
		i++
	}
	return i
}

var markdownEscapes = setOf("_*-=()+.#!~@")

// respelling returns how the start of s reads and its length, which is zero if
// it stands for itself.
func respelling(s string) (string, int) {
	switch s[0] {
	case '\\':
		if markdownEscapes.at(s, 1) {
			return s[1:2], 2
		}
		return "", 0
	case '%':
		return percentEncoded(s)
	case '&':
		return entity(s)
	case '\x1b':
		return "", terminalCode(s)
	case '[':
		// A colour code whose escape character was lost, or is written out.
		if end := colourSet.after(s, 1); end > 1 && byteAt(s, end) == 'm' {
			return "", end + 1
		}
		return "", 0
	}
	r, n := utf8.DecodeRuneInString(s)
	if plain, differs := plainRune(r); differs {
		return plain, n
	}
	return "", 0
}

// percentEncoded reads one character, so that a finding never ends inside one.
func percentEncoded(s string) (string, int) {
	var char []byte
	for len(s) >= 3 && s[0] == '%' && hexSet[s[1]] && hexSet[s[2]] && !utf8.FullRune(char) {
		code, _ := strconv.ParseUint(s[1:3], 16, 8)
		char, s = append(char, byte(code)), s[3:]
	}
	// Other control characters are more likely a format, such as %02d.
	if len(char) == 0 || !utf8.Valid(char) || char[0] < ' ' && strings.IndexByte("\t\n\r\x1b", char[0]) < 0 {
		return "", 0
	}
	return string(char), 3 * len(char)
}

var (
	hexSet    = setOf(digitChars + "abcdefABCDEF")
	entitySet = setOf(letterChars + digitChars + "#")
	colourSet = setOf(digitChars + ";")
)

func entity(s string) (string, int) {
	end := entitySet.after(s, 1)
	if byteAt(s, end) != ';' {
		return "", 0
	}
	written := s[:end+1]
	if plain := html.UnescapeString(written); utf8.RuneCountInString(plain) == 1 {
		return plain, len(written)
	}
	return "", 0
}

// terminalCode measures a control sequence, or a choice of character set.
func terminalCode(s string) int {
	if strings.HasPrefix(s, "\x1b(B") {
		return len("\x1b(B")
	}
	if end := colourSet.after(s, 2); byteAt(s, 1) == '[' && letters.at(s, end) {
		return end + 1
	}
	return 0
}

func trimWrittenEscape(s string) string {
	for _, written := range [...]string{`\x1b`, `\x1B`, `\033`, `\e`, "^[", "ESC", "␛"} {
		if before, found := strings.CutSuffix(s, written); found {
			return before
		}
	}
	return s
}

func plainRune(r rune) (plain string, differs bool) {
	switch {
	case r >= 0x4e00 && r <= 0x9fff, r >= 0xac00 && r <= 0xd7a3, r >= 0xc0 && r < 0x300:
		return "", false // the commonest letters, which need no tables
	case unicode.IsDigit(r):
		return strconv.Itoa(digitValue(r)), true
	case unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Me):
		return "", true
	case unicode.IsSpace(r):
		return " ", true
	case unicode.Is(unicode.Dash, r):
		return "-", true
	case strings.ContainsRune("“”„«»「」『』", r):
		return `"`, true
	case strings.ContainsRune("‘’‚‹›", r):
		return "'", true
	}
	var char [utf8.UTFMax]byte
	usual := norm.NFKC.Properties(char[:utf8.EncodeRune(char[:], r)]).Decomposition()
	if len(usual) == 1 {
		return string(usual), true
	}
	return "", false
}

// digitValue relies on Unicode's rule that digits come in runs of ten, from zero.
func digitValue(r rune) int {
	zero := r
	for unicode.IsDigit(zero - 1) {
		zero--
	}
	return int(r-zero) % 10
}

// isUnspaced reports whether a letter is of a script that needs no space around a value.
func isUnspaced(r rune) bool {
	return r >= 0xe00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai))
}
