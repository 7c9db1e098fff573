// Package jsonscan checks JSON and steps through it, several times faster than
// gjson or encoding/json on what a request mostly is: long strings. They read a
// string a byte at a time, and here it is stepped over in blocks of 64.
//
// Start with [Walk], which checks a text, then [Members] and [Elements]. Values
// are gjson's, so its queries work on them too.
package jsonscan

import (
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Members yields an object's members, and nothing for any other value. A key
// that occurs twice is yielded twice; letting the last win matches Python.
func Members(v gjson.Result) iter.Seq2[string, gjson.Result] {
	return func(yield func(string, gjson.Result) bool) {
		c := open(v, '{')
		for {
			name, raw := c.member()
			if raw == "" || !yield(name, c.decode(raw)) {
				return
			}
		}
	}
}

// Named is Members for a few names. It does not decode the others, which can be long.
func Named(v gjson.Result, names ...string) iter.Seq2[string, gjson.Result] {
	return func(yield func(string, gjson.Result) bool) {
		c := open(v, '{')
		for {
			name, raw := c.member()
			if raw == "" {
				return
			}
			if slices.Contains(names, name) && !yield(name, c.decode(raw)) {
				return
			}
		}
	}
}

// Member returns the first member with a name, as Result.Get does.
func Member(v gjson.Result, name string) gjson.Result {
	c := open(v, '{')
	for {
		key, raw := c.member()
		if raw == "" {
			return gjson.Result{}
		}
		if key == name {
			return c.decode(raw)
		}
	}
}

// Keys yields an object's keys, without reading their values.
func Keys(v gjson.Result) iter.Seq[string] {
	return func(yield func(string) bool) {
		c := open(v, '{')
		for {
			name, raw := c.member()
			if raw == "" || !yield(name) {
				return
			}
		}
	}
}

// Elements yields an array's values, and nothing for any other value.
func Elements(v gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		c := open(v, '[')
		for {
			raw := c.next()
			if raw == "" || !yield(c.decode(raw)) {
				return
			}
		}
	}
}

// Length counts the values that Items yields.
func Length(v gjson.Result) (n int) {
	if numbersEnd(v.Raw) > 0 {
		return 0
	}
	c := open(v, '[')
	for c.next() != "" {
		n++
	}
	return n
}

// Items is Elements, but yields nothing of a list of numbers: that is token ids, of
// which a prompt may have millions.
func Items(v gjson.Result) iter.Seq[gjson.Result] {
	if numbersEnd(v.Raw) > 0 {
		v = gjson.Result{}
	}
	return Elements(v)
}

// numbersEnd returns the length of the list of numbers that a text begins with, or 0.
// A list that holds a string, a list or an object too is none.
func numbersEnd(s string) int {
	first := skipSpace(s, 1)
	if first >= len(s) || s[0] != '[' || s[first] != '-' && (s[first] < '0' || s[first] > '9') {
		return 0
	}
	if n := strings.IndexAny(s[first:], `]"[{`); n >= 0 && s[first+n] == ']' {
		return first + n + 1
	}
	return 0
}

// MoreItemsThan reports whether JSON has over limit elements and members at all its
// levels, besides token ids. Those are never within an inner object, such as a schema,
// whose numbers are each worked on. It needs no valid JSON.
func MoreItemsThan(s string, limit int) bool {
	if len(s) <= limit || strings.Count(s, ",") < limit {
		return false
	}
	for i, items, objects := 0, 1, 0; 0 <= i && i < len(s); {
		switch c := s[i]; {
		case c == '"':
			i = stringEnd(s, i)
		case c == '[' && objects <= 1:
			i += max(1, numbersEnd(s[i:]))
		case c == '{':
			i, objects = i+1, objects+1
		case c == '}':
			i, objects = i+1, objects-1
		case c == ',' && items == limit:
			return true
		case c == ',':
			i, items = i+1, items+1
		default:
			i++
		}
	}
	return false
}
