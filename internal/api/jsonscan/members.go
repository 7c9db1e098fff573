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
	if ofNumbers(v.Raw) {
		return 0
	}
	c := open(v, '[')
	for c.next() != "" {
		n++
	}
	return n
}

// Items is Elements, but yields nothing of a list that begins with a number: that is
// token ids, of which a prompt may have millions.
func Items(v gjson.Result) iter.Seq[gjson.Result] {
	if ofNumbers(v.Raw) {
		v = gjson.Result{}
	}
	return Elements(v)
}

// ofNumbers reports whether a text begins with a list that begins with a number.
func ofNumbers(s string) bool {
	first := skipSpace(s, 1)
	return first < len(s) && s[0] == '[' && (s[first] == '-' || '0' <= s[first] && s[first] <= '9')
}

// MoreItemsThan reports whether JSON has over limit elements and members at all its
// levels, besides those that Items leaves out. It needs no valid JSON.
func MoreItemsThan(s string, limit int) bool {
	if len(s) <= limit || strings.Count(s, ",") < limit {
		return false
	}
	for i, items := 0, 1; 0 <= i && i < len(s); {
		switch {
		case s[i] == '"':
			i = stringEnd(s, i)
		case s[i] == '[' && ofNumbers(s[i:]):
			i, _ = nested(s, i)
		case s[i] == ',' && items == limit:
			return true
		case s[i] == ',':
			i, items = i+1, items+1
		default:
			i++
		}
	}
	return false
}
