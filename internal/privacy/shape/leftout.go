package shape

import (
	"encoding/json"
	"iter"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// LeftOut returns a record's notes of the fields that its body lacks: the earlier
// ones that are in due form, and these. A note's key is a path, with a pseudonym for
// a name that is the client's own. Its value is true, unless the field could be in
// the prompt: then it is a digest, or for a field meant to be there, its shape.
func (h Hasher) LeftOut(earlier []byte, omitted []api.Omission) json.RawMessage {
	if len(earlier)+len(omitted) == 0 {
		return nil
	}
	notes := api.Fields{}
	for path, value := range jsonscan.Members(gjson.ParseBytes(earlier)) {
		if validNote(path, value) {
			notes[path] = value.Raw
		}
	}
	for _, o := range omitted {
		path := o.Place + o.Name
		if !o.Known {
			path = o.Place + h.name(path)
		}
		switch o.Loss() {
		case api.OfPrompt:
			c := chain{key: h.BlockKey, scratch: scratches.Get().(*scratch)}
			c.mix(tagLeftOut, path)
			notes[path] = `"` + c.text(tagPart, o.Value) + `"`
			scratches.Put(c.scratch)
		case api.Unknown:
			notes[path] = `"` + h.name(path+"\x00"+o.Value) + `"`
		default:
			notes[path] = "true"
		}
	}
	if len(notes) == 0 {
		return nil
	}
	return notes.Apply(nil)
}

// Notes yields what LeftOut wrote: each path, with its digest or shape if it has one.
func Notes(leftOut []byte) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for path, value := range jsonscan.Members(gjson.ParseBytes(leftOut)) {
			if validNote(path, value) && !yield(path, value.Str) {
				return
			}
		}
	}
}

// ValidLeftOut reports whether a record's notes hold nothing but what LeftOut writes.
func ValidLeftOut(leftOut []byte) bool {
	notes := gjson.ParseBytes(leftOut)
	for path, value := range jsonscan.Members(notes) {
		if !validNote(path, value) {
			return false
		}
	}
	return len(leftOut) == 0 || notes.IsObject()
}

func validNote(path string, value gjson.Result) bool {
	if _, name := api.SplitPath(path); !api.IsKnown(path) && !IsName(name) {
		return false
	}
	_, err := ParseText(value.Str)
	return value.Type == gjson.True || value.Type == gjson.String && (err == nil || IsName(value.Str))
}

// IsName reports whether a string is what shape mode puts for a name.
func IsName(s string) bool {
	return len(s) == 11 && s[0] == 'n' && strings.Trim(s[1:], "0123456789abcdef") == ""
}
