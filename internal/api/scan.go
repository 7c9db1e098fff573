package api

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// This file finds where JSON values end. A request is nearly all strings, which
// gjson and encoding/json read a byte at a time; here they are stepped over.
// Nothing in it checks the syntax, and any text is safe to give it.

// view reads bytes as a string without a copy. Nothing cut from it may be kept.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) } //nolint:gosec // see above

// eight returns that many bytes of s, the first in the lowest place.
func eight(s string, i int) uint64 {
	return binary.LittleEndian.Uint64([]byte(s[i : i+8]))
}

const eachByte = 0x0101010101010101

// matching sets the top bit of each byte of w that equals c, and no other bit.
func matching(w uint64, c byte) uint64 {
	const low = eachByte * 0x7f
	w ^= eachByte * uint64(c)
	return ^(w&low + low | w | low)
}

// stringEnd returns the index after the string that opens at s[start], or -1.
func stringEnd(s string, start int) int {
	for i := start + 1; ; i++ {
		// Keys are short, and JSON inside a string has a quote every few bytes:
		// for both, a search costs more to start than it saves.
		for quiet := 0; quiet < 4 && i+8 <= len(s); i += 8 {
			quotes := matching(eight(s, i), '"')
			if quiet++; quotes != 0 {
				quiet = 0
			}
			if i >= 2 { // leave out those behind exactly one backslash
				quotes &^= matching(eight(s, i-1), '\\') &^ matching(eight(s, i-2), '\\')
			}
			for ; quotes != 0; quotes &= quotes - 1 {
				if at := i + bits.TrailingZeros64(quotes)/8; !escaped(s, at) {
					return at + 1
				}
			}
		}
		next := strings.IndexByte(s[i:], '"')
		if next < 0 {
			return -1
		}
		if i += next; !escaped(s, i) {
			return i + 1
		}
	}
}

// escaped reports whether an odd number of backslashes stand before s[i], inside a string.
func escaped(s string, i int) (odd bool) {
	for ; s[i-1] == '\\'; i-- {
		odd = !odd
	}
	return odd
}

// nested returns the index after the object or array that opens at s[start],
// or the end of s, and how many levels it has.
func nested(s string, start int) (end, deepest int) {
	for i, depth := start, 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			if i = stringEnd(s, i) - 1; i < 0 {
				return len(s), deepest
			}
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1, deepest
			}
		}
	}
	return len(s), deepest
}

// DeeperThan reports whether JSON nests beyond limit. It needs no valid JSON.
func DeeperThan(body []byte, limit int) bool { return deeperThan(view(body), limit) }

func deeperThan(s string, limit int) bool {
	if len(s) <= limit || strings.Count(s, "{")+strings.Count(s, "[") <= limit {
		return false
	}
	for at, deepest := 0, 0; at < len(s); {
		if at, deepest = nested(s, at); deepest > limit {
			return true
		}
	}
	return false
}

// valid agrees with json.Valid, which bounds the nesting where gjson does not.
func valid(s string) bool { return !deeperThan(s, 10000) && gjson.Valid(s) }

// withoutSpace removes the space between the tokens of valid JSON.
func withoutSpace(s string) string {
	var out []byte
	var done int
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '"':
			i = stringEnd(s, i) - 1
		case s[i] <= ' ':
			out, done = append(slices.Grow(out, len(s)-done), s[done:i]...), i+1
		}
	}
	if done == 0 {
		return s
	}
	return view(append(out, s[done:]...))
}

// A cursor steps through the keys and values of one object or array.
type cursor struct {
	text string
	base int // of text in the whole document
	at   int
}

// open returns a cursor that is at its end unless v begins with the bracket.
func open(v gjson.Result, bracket byte) cursor {
	if v.Type != gjson.JSON || v.Raw == "" || v.Raw[0] != bracket {
		return cursor{}
	}
	return cursor{text: v.Raw, base: v.Index, at: 1}
}

// next returns the text of the next key or value, which is empty after the last.
func (c *cursor) next() string {
	s, start := c.text, c.at
	for start < len(s) && (s[start] <= ' ' || s[start] == ',' || s[start] == ':') {
		start++
	}
	if start >= len(s) {
		return ""
	}
	end := start
	switch s[start] {
	case '"':
		if end = stringEnd(s, start); end < 0 {
			return ""
		}
	case '{', '[':
		end, _ = nested(s, start)
	default:
		for end < len(s) && s[end] > ' ' && s[end] != ',' && s[end] != '}' && s[end] != ']' {
			end++
		}
	}
	c.at = end
	return s[start:end]
}

// member returns an object's next key, and the text of its value.
func (c *cursor) member() (name, raw string) {
	if key := c.next(); key != "" && key[0] == '"' {
		return unquote(key), c.next()
	}
	return "", ""
}

// decode reads the value that next has just returned.
func (c *cursor) decode(raw string) gjson.Result {
	v := gjson.Result{Raw: raw, Index: c.base + c.at - len(raw)}
	switch raw[0] {
	case '"':
		v.Type, v.Str = gjson.String, unquote(raw)
	case '{', '[':
		v.Type = gjson.JSON
	case 't':
		v.Type = gjson.True
	case 'f':
		v.Type = gjson.False
	case 'n':
	default:
		v.Type = gjson.Number
		v.Num, _ = strconv.ParseFloat(raw, 64) // out of range is infinite, and nonsense is zero
	}
	return v
}

// unquote returns the text of a JSON string.
func unquote(raw string) string {
	inner := raw[1 : len(raw)-1]
	if strings.IndexByte(inner, '\\') < 0 {
		return inner
	}
	return view(appendUnescaped(make([]byte, 0, len(inner)), inner))
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// appendUnescaped stops at an escape that JSON does not have.
func appendUnescaped(dst []byte, s string) []byte {
	for {
		plain := strings.IndexByte(s, '\\')
		if plain < 0 {
			return append(dst, s...)
		}
		dst, s = append(dst, s[:plain]...), s[plain:]
		if len(s) > 1 && escapes[s[1]] != 0 {
			dst, s = append(dst, escapes[s[1]]), s[2:]
			continue
		}
		r := codeUnit(s)
		if r < 0 {
			return dst
		}
		if s = s[6:]; utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, codeUnit(s)); r != utf8.RuneError {
				s = s[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// codeUnit reads the \uXXXX that s begins with, or returns -1.
func codeUnit(s string) rune {
	if len(s) < 6 || s[:2] != `\u` {
		return -1
	}
	n, err := strconv.ParseUint(s[2:6], 16, 16)
	if err != nil {
		return -1
	}
	return rune(n)
}
