package api

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Steering is what a request's headers say about when and where it runs.
type Steering struct {
	priority string
	leftOut  []string // paths
}

// priorityHeaders take the place of the body's priority, in vLLM and in SGLang.
var priorityHeaders = []string{"X-Vllm-Priority", "X-Override-Priority"}

// steeringHeaders are the headers among innerFields, by the spelling that net/http gives them.
var steeringHeaders = func() (headers []struct{ key, path string }) {
	for path := range innerFields {
		if name, found := strings.CutPrefix(path, atHeader); found {
			headers = append(headers, struct{ key, path string }{http.CanonicalHeaderKey(name), path})
		}
	}
	return headers
}()

// SteeringOf reads the headers of a request to an API.
func (a *API) SteeringOf(h http.Header) (s Steering) {
	for _, key := range priorityHeaders {
		// vLLM's Messages API has no priority in the body.
		if values := h[key]; len(values) > 0 && a != Messages {
			if n, err := strconv.Atoi(values[0]); err == nil {
				s.priority = strconv.Itoa(n)
			}
		}
	}
	for _, header := range steeringHeaders {
		if len(h[header.key]) > 0 && (a == Messages || !slices.Contains(priorityHeaders, header.key)) {
			s.leftOut = append(s.leftOut, header.path)
		}
	}
	return s
}

// Apply returns the body with the priority that the server gave it, and a
// record's note of the other headers, whose values are never kept.
func (s Steering) Apply(body []byte) (steered, leftOut []byte) {
	if s.priority != "" && jsonscan.Valid(jsonscan.View(body)) {
		body = Fields{"priority": s.priority}.Apply(body)
	}
	if len(s.leftOut) == 0 {
		return body, nil
	}
	notes := map[string]bool{}
	for _, path := range s.leftOut {
		notes[path] = true
	}
	leftOut, _ = json.Marshal(notes) // a map of strings cannot fail
	return body, leftOut
}
