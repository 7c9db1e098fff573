package sim

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// An object is a JSON object as alternating keys and values. Unlike a map it
// keeps vLLM's order, and unlike a struct it tells null from absent.
type object []any

func marshal(v any) []byte { return appendJSON(nil, v) }

func appendJSON(b []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(b, "null"...)
	case gjson.Result:
		return append(b, cmp.Or(v.Raw, "null")...)
	case int:
		return strconv.AppendInt(b, int64(v), 10)
	case object:
		b = append(b, '{')
		for i := 0; i < len(v); i += 2 {
			if i > 0 {
				b = append(b, ',')
			}
			b = append(append(append(b, '"'), v[i].(string)...), `":`...)
			b = appendJSON(b, v[i+1])
		}
		return append(b, '}')
	case []object:
		return appendList(b, v)
	case []any:
		return appendList(b, v)
	}
	buf := bytes.NewBuffer(b)
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err) // only this package's own values come here
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

func appendList[T any](b []byte, list []T) []byte {
	b = append(b, '[')
	for i, v := range list {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendJSON(b, v)
	}
	return append(b, ']')
}

// with adds a member of the request, if it is there.
func (o object) with(key string, v gjson.Result) object {
	if v.Type == gjson.Null {
		return o
	}
	return append(o, key, v)
}

func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}

const callPrefix = "chatcmpl-tool-"

func newID(prefix string) string { return fmt.Sprintf("%s%016x", prefix, rand.Uint64()) }

func writeJSON(w http.ResponseWriter, status int, v object) {
	body := marshal(v)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left needs no answer
}

// An eventStream holds events until the next flush, so that the last ones follow Config.Observe.
type eventStream struct {
	w       http.ResponseWriter
	pending []byte
}

func newEventStream(w http.ResponseWriter) *eventStream {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	return &eventStream{w: w}
}

func (s *eventStream) data(v object) {
	s.pending = append(appendJSON(append(s.pending, "data: "...), v), "\n\n"...)
}

func (s *eventStream) named(name string, v object) {
	s.pending = append(s.pending, "event: "+name+"\n"...)
	s.data(v)
}

func (s *eventStream) flush() error {
	_, err := s.w.Write(s.pending)
	if s.pending = s.pending[:0]; err != nil {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}

type apiError struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    int     `json:"code"`
}

var errClosed = &apiError{"the server is shutting down", "InternalServerError", nil, http.StatusServiceUnavailable}

func badRequest(param, format string, args ...any) *apiError {
	e := &apiError{Message: fmt.Sprintf(format, args...), Type: "BadRequestError", Code: http.StatusBadRequest}
	if param != "" {
		e.Param = &param
	}
	return e
}

// malformed is a body that does not fit the schema, which vLLM words differently.
func malformed(field, format string, args ...any) *apiError {
	e := badRequest(strings.TrimSuffix("body."+field, "."), format, args...)
	e.Type = "Bad Request"
	return e
}

func (e *apiError) write(w http.ResponseWriter) { writeJSON(w, e.Code, object{"error", e}) }

// A dialect is how one API spells its responses.
type dialect struct {
	chat                  bool
	idPrefix, whole, part string
	// Like vLLM, the simulator serves some APIs by turning the request into a chat.
	toChat func(*exchange) (object, *apiError)
	answer func(*exchange, context.Context, http.ResponseWriter)
	refuse func(*apiError, http.ResponseWriter)
}

var (
	chatDialect = dialect{chat: true, idPrefix: "chatcmpl-", whole: "chat.completion", part: "chat.completion.chunk",
		answer: (*exchange).answerChoices, refuse: (*apiError).write}
	textDialect = dialect{idPrefix: "cmpl-", whole: "text_completion", part: "text_completion",
		answer: (*exchange).answerChoices, refuse: (*apiError).write}
)

func (d dialect) wholeChoice(index int, r *reply) object {
	text := r.join(content)
	if !d.chat {
		return object{"index", index, "text", text, "logprobs", nil, "finish_reason", r.finish, "stop_reason", orNull(r.stopString),
			"token_ids", nil, "prompt_logprobs", nil, "prompt_token_ids", nil, "routed_experts", nil}
	}
	name, shown := r.join(toolName), orNull(text)
	if name != "" && r.finish != "tool_calls" {
		shown = text // beside a named tool's call, content is empty and not null
	}
	message := object{"role", "assistant", "content", shown, "refusal", nil, "annotations", nil, "audio", nil, "function_call", nil}
	if name != "" {
		message = append(message, "tool_calls", []object{{"id", newID(callPrefix), "type", "function",
			"function", object{"name", name, "arguments", r.join(toolArguments)}}})
	}
	message = append(message, "reasoning", orNull(r.join(reasoning)))
	return object{"index", index, "message", message, "logprobs", nil, "finish_reason", r.finish,
		"stop_reason", orNull(r.stopString), "token_ids", nil, "routed_experts", nil}
}

func roleChoice(index int) object {
	return object{"index", index, "delta", object{"role", "assistant", "content", ""}, "logprobs", nil, "finish_reason", nil}
}

// partChoice streams the reply's token at a position. It is nil if there is nothing to show.
func (d dialect) partChoice(index int, r *reply, at int) object {
	o, last := r.outputs[at], at == len(r.outputs)-1
	if o.channel == hidden {
		if !last {
			return nil
		}
		o.text = ""
	}
	var finish, stop any
	if last {
		finish, stop = r.finish, orNull(r.stopString)
	}
	if !d.chat {
		return object{"index", index, "text", o.text, "logprobs", nil, "finish_reason", finish, "stop_reason", stop,
			"prompt_token_ids", nil, "token_ids", nil}
	}
	choice := object{"index", index, "delta", delta(o), "logprobs", nil, "finish_reason", finish}
	if last {
		choice = append(choice, "stop_reason", stop)
	}
	return append(choice, "token_ids", nil)
}

func delta(o output) object {
	switch o.channel {
	case hidden:
		return object{}
	case reasoning:
		return object{"reasoning", o.text}
	case toolName:
		return object{"content", nil, "tool_calls", []object{{"id", newID(callPrefix), "type", "function", "index", 0, "function", object{"name", o.text}}}}
	case toolArguments:
		return object{"content", nil, "tool_calls", []object{{"index", 0, "function", object{"arguments", o.text}}}}
	}
	return object{"content", o.text}
}

func usage(prompt, output int) object {
	return object{"prompt_tokens", prompt, "total_tokens", prompt + output, "completion_tokens", output}
}
