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

// Length counts an array's values.
func Length(v gjson.Result) (n int) {
	c := open(v, '[')
	for c.next() != "" {
		n++
	}
	return n
}
