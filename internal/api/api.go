// Package api alone knows the inference APIs' field names. It reads a request
// into a neutral form and writes it back, edits bodies in place, and times
// replies, so that capture and replay agree on what an output event is.
package api

import (
	"strings"

	"github.com/tidwall/gjson"
)

// API is one dialect.
type API struct {
	Name string // as stored in a trace
	Path string // the route that replay posts to

	limitFields []string // every field that caps the output; the first one set wins

	parseField func(r *Request, name string, value gjson.Result)
	encode     func(r *Request, body *Object)
	readChoice func(choice gjson.Result) delta
}

var all = []*API{Chat, Completions}

// ByName returns the API that a record names, or nil.
func ByName(name string) *API {
	for _, a := range all {
		if a.Name == name {
			return a
		}
	}
	return nil
}

// ByPath returns the API served at a request path, or nil. Gateways mount the
// routes under a prefix, and llama.cpp also serves them without /v1.
func ByPath(path string) *API {
	path = strings.TrimSuffix(path, "/")
	for _, a := range all {
		if strings.HasSuffix(path, a.Path) || path == strings.TrimPrefix(a.Path, "/v1") {
			return a
		}
	}
	return nil
}

// Names lists the APIs.
func Names() []string {
	names := make([]string, len(all))
	for i, a := range all {
		names[i] = a.Name
	}
	return names
}
