package api

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

func str(v gjson.Result) string {
	if v.Type != gjson.String {
		return ""
	}
	return v.Str
}

// textOf reads a string. Any other value stands as its JSON, so that token ids
// and objects in a text's place are treated as user text too.
func textOf(v gjson.Result) Text {
	switch v.Type {
	case gjson.Null:
		return Text{}
	case gjson.String:
		return Text{Value: v.Str, start: v.Index, end: v.Index + len(v.Raw)}
	default:
		return Text{Value: jsonscan.Compact(v.Raw)}
	}
}

// stringOf is textOf for where any other value counts for nothing.
func stringOf(v gjson.Result) Text {
	if v.Type != gjson.String {
		return Text{}
	}
	return textOf(v)
}

// bounded reads a count, or zero if the value is not one between 0 and most.
func bounded(v gjson.Result, most int) int {
	if v.Type != gjson.Number || v.Num < 0 || v.Num >= float64(most+1) {
		return 0
	}
	return int(v.Num)
}

func count(v gjson.Result) *int {
	if v.Type != gjson.Number || v.Num < 0 || v.Num > 1<<30 {
		return nil
	}
	return new(int(v.Num))
}

// Object builds a JSON object whose members keep the order they were added in.
type Object struct{ buf []byte }

func (o *Object) key(name string) {
	switch {
	case len(o.buf) == 0:
		o.buf = append(o.buf, '{')
	case o.buf[len(o.buf)-1] != '{':
		o.buf = append(o.buf, ',')
	}
	o.buf = append(appendString(o.buf, name), ':')
}

// Raw adds a member whose value is already JSON.
func (o *Object) Raw(name, value string) {
	o.key(name)
	o.buf = append(o.buf, value...)
}

// String adds a string member.
func (o *Object) String(name, value string) {
	o.key(name)
	o.buf = appendString(o.buf, value)
}

// Int adds an integer member.
func (o *Object) Int(name string, value int) { o.Raw(name, strconv.Itoa(value)) }

// Object adds an object member, which holds what fill adds to o.
func (o *Object) Object(name string, fill func()) {
	o.key(name)
	o.buf = append(o.buf, '{')
	fill()
	o.buf = append(o.buf, '}')
}

// Bytes closes the object and returns it.
func (o *Object) Bytes() []byte {
	if len(o.buf) == 0 {
		return []byte("{}")
	}
	return append(o.buf, '}')
}

// objects adds an array with one object for each item.
func objects[T any](o *Object, name string, items []T, fill func(*Object, *T)) {
	o.key(name)
	o.buf = append(o.buf, '[')
	for i := range items {
		if i > 0 {
			o.buf = append(o.buf, ',')
		}
		o.buf = append(o.buf, '{')
		fill(o, &items[i])
		o.buf = append(o.buf, '}')
	}
	o.buf = append(o.buf, ']')
}

// special is zero for the bytes of keys, hashes and pseudonyms, which need no escape.
var special = func() (table [256]uint8) {
	for c := range table {
		if c < ' ' || c > '~' || strings.ContainsRune(`"\<>&`, rune(c)) {
			table[c] = 1
		}
	}
	return table
}()

func appendString(dst []byte, s string) []byte {
	var found uint8
	rest := s
	for ; found == 0 && len(rest) >= 4; rest = rest[4:] {
		found = special[rest[0]] | special[rest[1]] | special[rest[2]] | special[rest[3]]
	}
	for ; found == 0 && rest != ""; rest = rest[1:] {
		found = special[rest[0]]
	}
	if found != 0 {
		return gjson.AppendJSONString(dst, s)
	}
	dst = append(dst, '"')
	dst = append(dst, s...)
	return append(dst, '"')
}
