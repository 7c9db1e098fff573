package jsonscan

import (
	"encoding/binary"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	maxNesting = 10000   // as in encoding/json
	maxOutline = 1 << 18 // a text of little but brackets would need many times its size
)

// A checker reads JSON once, to the same verdict as json.Valid.
type checker struct {
	text string

	// The outline has two numbers for each string, object and array, in order:
	// where it ends, and how many of the numbers that follow are about its contents.
	// With it a cursor need not read the text again. It stays nil if it begins so.
	outline []int
}

// An outlineRoom is enough for the outline of most requests.
type outlineRoom [8192]int

var outlines = sync.Pool{New: func() any { return new(outlineRoom) }}

// Valid reports whether a text is JSON, as json.Valid does.
func Valid(s string) bool { return (&checker{text: s}).whole() }

// ValueEnd returns the index after the JSON value that s begins with, or -1 if there is no valid one.
func ValueEnd(s string) int { return (&checker{text: s}).value(0, maxNesting-1) }

// Walk reports whether a text is valid JSON, and if so shows it to visit. The value
// carries its outline, in a field that gjson uses only for queries, so read it with
// Members and Elements, and keep nothing of it but strings.
func Walk(text string, visit func(gjson.Result)) bool {
	room := outlines.Get().(*outlineRoom)
	defer outlines.Put(room)
	c := checker{text: text, outline: room[:0]}
	if !c.whole() {
		return false
	}
	v := gjson.Parse(text)
	if len(c.outline) > 0 {
		v.Indexes = c.outline[2:]
	}
	visit(v)
	return true
}

func (c *checker) whole() bool {
	end := c.value(0, maxNesting)
	return end >= 0 && skipSpace(c.text, end) == len(c.text)
}

func skipSpace(s string, i int) int {
	for i < len(s) && s[i] <= ' ' && (s[i] == ' ' || s[i] == '\n' || s[i] == '\t' || s[i] == '\r') {
		i++
	}
	return i
}

// after returns the index after c if that is next but for space, or -1.
func after(s string, i int, c byte) int {
	i = skipSpace(s, i)
	if i < len(s) && s[i] == c {
		return i + 1
	}
	return -1
}

// value returns the index after the next value, or -1 if it is not valid.
func (c *checker) value(i, levels int) (end int) {
	s := c.text
	i = skipSpace(s, i)
	if i == len(s) {
		return -1
	}
	if s[i] != '"' && s[i] != '{' && s[i] != '[' {
		return validLiteral(s, i)
	}
	slot := len(c.outline)
	if slot >= maxOutline {
		c.outline = nil
	} else if c.outline != nil {
		c.outline = append(c.outline, 0, 0)
	}
	switch s[i] {
	case '"':
		end = validString(s, i)
	case '{':
		end = c.items(i+1, '}', levels)
	default:
		end = c.items(i+1, ']', levels)
	}
	if c.outline != nil {
		c.outline[slot], c.outline[slot+1] = end, len(c.outline)-slot-2
	}
	return end
}

func (c *checker) items(i int, closing byte, levels int) int {
	if levels == 0 {
		return -1
	}
	if end := after(c.text, i, closing); end >= 0 {
		return end
	}
	for {
		if closing == '}' {
			i = c.key(i)
			if i < 0 {
				return -1
			}
		}
		i = c.value(i, levels-1)
		if i < 0 {
			return -1
		}
		next := after(c.text, i, ',')
		if next < 0 {
			return after(c.text, i, closing)
		}
		i = next
	}
}

// key includes the colon.
func (c *checker) key(i int) int {
	i = after(c.text, i, '"')
	if i < 0 {
		return -1
	}
	if i = validString(c.text, i-1); i < 0 {
		return -1
	}
	if c.outline != nil {
		c.outline = append(c.outline, i, 0)
	}
	return after(c.text, i, ':')
}

func validLiteral(s string, start int) int {
	end := start
	for end < len(s) && inLiteral(s[end]) {
		end++
	}
	if !gjson.Valid(s[start:end]) {
		return -1
	}
	return end
}

// inLiteral reports whether a byte can be part of a number, true, false or null.
func inLiteral(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || c == '+' || c == '-' || c == '.' || c == 'E'
}

// shortString returns the index after a string of under 16 plain bytes, as most keys
// are, and otherwise 0. Marking a whole block for it would take longer.
func shortString(s string, start int) int {
	const each, tops = 0x0101010101010101, 0x8080808080808080
	for i := start + 1; i <= start+9 && i+8 <= len(s); i += 8 {
		w := binary.LittleEndian.Uint64(Bytes(s[i : i+8]))
		// A subtraction marks the first byte of each kind exactly, and only later ones wrongly.
		if special := (((w ^ each*'"') - each) | ((w ^ each*'\\') - each) | (w - each*' ')) &^ w & tops; special != 0 {
			if at := i + lowest(special)/8; s[at] == '"' {
				return at + 1
			}
			return 0
		}
	}
	return 0
}

func validString(s string, start int) int {
	if end := shortString(s, start); end > 0 {
		return end
	}
	var escaped, carry uint64
	for i := start + 1; i < len(s); i += blockSize {
		quotes, backslashes, controls, _ := marks(s[i:])
		escaped, carry = escapedBy(backslashes, carry)
		ends := quotes &^ escaped
		inside := (ends - 1) &^ ends
		if controls&inside != 0 {
			return -1
		}
		for others := escaped & inside &^ quotes; others != 0; others &= others - 1 {
			if at := i + lowest(others); escapes[s[at]] == 0 && codeUnit(s[at-1:]) < 0 {
				return -1
			}
		}
		if ends != 0 {
			return i + lowest(ends) + 1
		}
	}
	return -1
}
