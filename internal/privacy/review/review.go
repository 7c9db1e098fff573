// Package review defines the file in which a person reads a trace's texts.
// "audit --review" writes it; cut down to the texts that the person rejects, it
// is what "corpus --exclude" reads.
package review

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// ID names a text, and is the same in every trace and run.
func ID(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// Texts returns the distinct texts of a record's request and reply, in order.
// A shape record has none.
func Texts(r *format.Record) []string {
	if r.Mode == trace.ModeShape {
		return nil
	}
	var texts []string
	seen := map[string]bool{}
	for _, part := range [][]byte{r.Body, r.Reply} {
		for s := range Strings(part) {
			if !s.Key && !s.Number && !s.Structural() && strings.TrimSpace(s.Value) != "" && !seen[s.Value] {
				seen[s.Value] = true
				texts = append(texts, s.Value)
			}
		}
	}
	return texts
}

// String is a string of a JSON document, or a whole JSON Schema within it.
type String struct {
	Path   []string // the keys that lead to it; an index is written "[3]"
	Value  string
	Key    bool // it is the name of a member, not a value
	Number bool // it is a number, which can be a card's
}

// Structural reports whether the string is the API's own vocabulary, such as a
// role, or an id that sanitizing made.
func (s String) Structural() bool {
	if len(s.Path) == 0 || s.Key {
		return false
	}
	field := s.Path[len(s.Path)-1]
	if len(s.Path) == 2 && s.Path[0] == "include" { // the one list of words
		field = s.Path[0]
	}
	return api.IsVocabulary(field, s.Value)
}

// Strings yields every string of a body or reply, whether or not its API knows
// the field. A Path is valid only until the next string.
func Strings(document []byte) func(yield func(String) bool) {
	return func(yield func(String) bool) {
		walk(gjson.ParseBytes(document), nil, yield)
	}
}

// Deeper values are yielded whole, which bounds the work on a hostile body.
const maxDepth = 16

func walk(v gjson.Result, path []string, yield func(String) bool) bool {
	switch {
	case v.Type == gjson.String:
		return yield(String{Path: path, Value: v.Str})
	case v.Type == gjson.Number:
		return yield(String{Path: path, Value: v.Raw, Number: true})
	case v.Type != gjson.JSON:
		return true
	case len(path) >= maxDepth, len(path) > 0 && api.HoldsDocument(path[len(path)-1]):
		return yield(String{Path: path, Value: v.Raw})
	}
	more := true
	v.ForEach(func(key, value gjson.Result) bool {
		step := "[" + key.String() + "]"
		if key.Type == gjson.String {
			step = key.Str
			more = yield(String{Path: path, Value: step, Key: true})
		}
		more = more && walk(value, append(path, step), yield)
		return more
	})
	return more
}
