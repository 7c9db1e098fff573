package jsonscan

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// This file finds where JSON values end. Nothing in it checks the syntax, and any
// text is safe to give it.

// View reads bytes as a string without a copy. Nothing cut from it may be kept.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) } //nolint:gosec // see above

// Bytes is the reverse of View, for a function that only reads them.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) } //nolint:gosec // see above

// stringEnd returns the index after the string that opens at s[start], or -1.
func stringEnd(s string, start int) int {
	var escaped, carry uint64
	for i := start + 1; i < len(s); i += blockSize {
		quotes, backslashes, _, _ := marks(s[i:])
		escaped, carry = escapedBy(backslashes, carry)
		if quotes&^escaped != 0 {
			return i + lowest(quotes&^escaped) + 1
		}
	}
	return -1
}

// nested returns the index after the object or array that opens at s[start],
// or the end of s, and how many levels it has.
func nested(s string, start int) (end, deepest int) {
	var depth int
	var carry, quoted uint64
	for i := start; i < len(s); i += blockSize {
		quotes, backslashes, _, brackets := marks(s[i:])
		for {
			escaped, next := escapedBy(backslashes, carry)
			inside := between(quotes&^escaped) ^ quoted
			stray := backslashes &^ inside
			if stray == 0 {
				carry = next
				quoted = -(inside >> 63) // all ones if the block ends within a string
				brackets &^= inside
				break
			}
			backslashes &^= stray & -stray // outside a string it escapes nothing
		}
		for ; brackets != 0; brackets &= brackets - 1 {
			switch at := i + lowest(brackets); s[at] {
			case '{', '[':
				depth++
				deepest = max(deepest, depth)
			case '}', ']':
				depth--
				if depth == 0 {
					return at + 1, deepest
				}
			}
		}
	}
	return len(s), deepest
}

// DeeperThan reports whether JSON nests beyond limit. It needs no valid JSON.
func DeeperThan(body []byte, limit int) bool {
	s := View(body)
	if len(s) <= limit || strings.Count(s, "{")+strings.Count(s, "[") <= limit {
		return false
	}
	for at, deepest := 0, 0; at < len(s); {
		at, deepest = nested(s, at)
		if deepest > limit {
			return true
		}
	}
	return false
}

// Compact removes the insignificant space from a JSON text, so that a client
// which reformats tool arguments still sends the same ones. Other text is
// returned as it came.
func Compact(text string) string {
	if compact := withoutSpace(text); len(compact) < len(text) && Valid(text) {
		return compact
	}
	return text
}

// withoutSpace removes the space between the tokens of JSON.
func withoutSpace(s string) string {
	var out []byte
	var done int
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '"':
			i = stringEnd(s, i) - 1
			if i < 0 {
				return s
			}
		case s[i] <= ' ':
			out = append(slices.Grow(out, len(s)-done), s[done:i]...)
			done = i + 1
		}
	}
	if done == 0 {
		return s
	}
	return View(append(out, s[done:]...))
}

// A cursor steps through the keys and values of one object or array.
type cursor struct {
	text string
	base int // of text in the whole document
	at   int

	outline     []int // if the text has one; see checker
	last, after int   // where in it the value that next returned begins and ends
}

// open returns a cursor that is at its end unless v begins with the bracket.
func open(v gjson.Result, bracket byte) cursor {
	if v.Type != gjson.JSON || v.Raw == "" || v.Raw[0] != bracket {
		return cursor{}
	}
	return cursor{text: v.Raw, base: v.Index, at: 1, outline: v.Indexes}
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
	switch opening := s[start]; {
	case c.after < len(c.outline) && (opening == '"' || opening == '{' || opening == '['):
		c.last = c.after
		c.after = c.last + 2 + c.outline[c.last+1]
		end = c.outline[c.last] - c.base
	case opening == '"':
		end = stringEnd(s, start)
		if end < 0 {
			return ""
		}
	case opening == '{', opening == '[':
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
		if len(c.outline) > 0 {
			v.Indexes = c.outline[c.last+2 : c.after]
		}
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
	return View(AppendUnescaped(make([]byte, 0, len(inner)), inner))
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// AppendUnescaped appends the text that the inside of a JSON string stands for.
// It stops at an escape that JSON does not have.
func AppendUnescaped(dst []byte, s string) []byte {
	var done int
	for i := 0; i < len(s); i += blockSize {
		for _, backslashes, _, _ := marks(s[i:]); backslashes != 0; backslashes &= backslashes - 1 {
			at := i + lowest(backslashes)
			if at < done { // part of the last escape
				continue
			}
			// JSON inside a string has an escape every few bytes, and a copy of a
			// fixed size is much cheaper than one of any size.
			if n := len(dst); at-done <= 16 && done+16 <= len(s) && n+16 <= cap(dst) {
				*(*[16]byte)(dst[n : n+16]) = [16]byte([]byte(s[done : done+16]))
				dst = dst[:n+at-done]
			} else {
				dst = append(dst, s[done:at]...)
			}
			if at+1 < len(s) && escapes[s[at+1]] != 0 {
				dst = append(dst, escapes[s[at+1]])
				done = at + 2
				continue
			}
			r := codeUnit(s[at:])
			if r < 0 {
				return dst
			}
			done = at + 6
			if utf16.IsSurrogate(r) {
				r = utf16.DecodeRune(r, codeUnit(s[done:]))
				if r != utf8.RuneError {
					done += 6
				}
			}
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, s[done:]...)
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
