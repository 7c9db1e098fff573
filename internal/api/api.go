// Package api alone knows the inference APIs' field names. It reads a request
// into a neutral form and writes it back, edits bodies in place, and times
// replies, so that capture and replay agree on what an output event is.
//
// What becomes of each request field is stated once, in fields.go.
package api

import (
	"strings"

	"github.com/tidwall/gjson"
)

// API is one dialect.
type API struct {
	Name string // as stored in a trace
	Path string // the route that replay posts to
	// Pools is set if a reply is a vector or a score, and no token is generated.
	Pools bool

	set        apiSet // that holds this API alone
	otherPaths []string
	// limitField is the one that we write to cap the output.
	limitField string
	// usageOptional is set if a stream has token counts only when asked.
	usageOptional bool

	encode       func(r *Request, body *Object)
	encodeFormat func(r *Request, body *Object)
	// adapt turns Fields, which use chat's names, into this API's. It is optional.
	adapt func(body []byte, f Fields)
	// readReply takes in one event or one whole reply, and returns what it added.
	readReply func(m *Meter, reply gjson.Result) output
}

var all = []*API{Chat, Completions, Responses, Messages, Embeddings, Rerank, Score}

// ByName returns the API that a record names, or nil.
func ByName(name string) *API {
	for _, a := range all {
		if a.Name == name {
			return a
		}
	}
	return nil
}

// ByPath returns the API served at a request path, or nil.
func ByPath(path string) *API {
	for _, a := range all {
		if serves(path, a.Path) {
			return a
		}
		for _, other := range a.otherPaths {
			if serves(path, other) {
				return a
			}
		}
	}
	return nil
}

// serves allows for gateways, which mount the routes under a prefix, and for
// servers that also offer them without /v1.
func serves(path, route string) bool {
	path = strings.TrimSuffix(path, "/")
	return strings.HasSuffix(path, route) || path == strings.TrimPrefix(route, "/v1")
}

// ArrivalOnly names the routes whose bodies are not JSON, so that only their
// arrivals are recorded. The name is empty for any other path.
func ArrivalOnly(path string) (name, template string) {
	for _, route := range arrivalOnly {
		if serves(path, route.path) {
			return route.name, route.path
		}
	}
	return "", ""
}

var arrivalOnly = []struct{ name, path string }{
	{"audio", "/v1/audio/transcriptions"},
	{"audio", "/v1/audio/translations"},
	{"audio", "/v1/audio/speech"},
	{"realtime", "/v1/realtime"},
}

// Names lists the APIs.
func Names() []string {
	names := make([]string, len(all))
	for i, a := range all {
		names[i] = a.Name
	}
	return names
}

// Prompt is a request that holds one text.
func (a *API) Prompt(text string) *Request {
	r := &Request{API: a, Choices: 1, Messages: []Message{say(RoleUser, Text{Value: text})}}
	if a == Completions || a.Pools {
		r.Messages[0].Role = RolePrompt
	}
	if a.Pairs() {
		r.Messages = append(r.Messages, say(RoleDocument, Text{Value: "a"}))
	}
	return r
}

// Family is equal for the APIs whose prompts a server renders alike, so that
// they share its cache.
func (a *API) Family() string {
	if a == Responses || a == Messages {
		return Chat.Name
	}
	return a.Name
}

// Pairs reports whether each of a request's prompts is followed by a document.
func (a *API) Pairs() bool { return a == Rerank || a == Score }

func say(role string, text Text) Message { return Message{Role: role, Parts: []Part{{Text: text}}} }

// Edit returns a body with the fields applied under this API's own names.
func (a *API) Edit(body []byte, f Fields) []byte {
	if a.adapt != nil {
		a.adapt(body, f)
	}
	for i := range requestFields {
		if row := &requestFields[i]; row.notSentTo&a.set != 0 {
			f.drop(row.name)
			f.drop(row.aliases...)
		}
	}
	return f.Apply(body)
}
