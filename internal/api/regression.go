package api

import (
	"encoding/json"
	"strings"
)

// SetGreedy asks for one reply, each token the likeliest.
func (f Fields) SetGreedy() {
	f.drop(removedWhenGreedy...)
	f["temperature"] = "0"
}

// WantsJSON reports whether the request asks for its answer as JSON.
func (r *Request) WantsJSON() bool { return strings.HasPrefix(r.Format, "json") }

// Canonical gives JSON objects and arrays that differ only in spacing or key
// order one spelling. Other text is returned as it came.
func Canonical(text string) string {
	trimmed := strings.TrimSpace(text)
	if trimmed == "" || trimmed[0] != '{' && trimmed[0] != '[' || !json.Valid([]byte(trimmed)) {
		return text
	}
	var value any
	in := json.NewDecoder(strings.NewReader(trimmed))
	in.UseNumber()
	var b strings.Builder
	out := json.NewEncoder(&b)
	out.SetEscapeHTML(false)
	if in.Decode(&value) != nil || out.Encode(value) != nil {
		return text
	}
	return strings.TrimSpace(b.String())
}
