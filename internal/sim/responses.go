package sim

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	responsePrefix = "resp_"
	maxStoredBytes = 256 << 20
)

var responsesDialect = dialect{chat: true, idPrefix: responsePrefix,
	toChat: (*exchange).responsesToChat, answer: (*exchange).answerResponse, refuse: (*apiError).write}

// A responseStore keeps each response's conversation as a JSON list of chat
// messages. Unlike vLLM's, it forgets the oldest when it is full.
type responseStore struct {
	mu    sync.Mutex
	byID  map[string]string
	order []string
	bytes int
}

func (s *responseStore) get(id string) (messages string, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	messages, found = s.byID[id]
	return messages, found
}

func (s *responseStore) put(id, messages string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[string]string{}
	}
	s.byID[id], s.order, s.bytes = messages, append(s.order, id), s.bytes+len(messages)
	for ; s.bytes > maxStoredBytes; s.order = s.order[1:] {
		s.bytes -= len(s.byID[s.order[0]])
		delete(s.byID, s.order[0])
	}
}

// remember stores what the next turn inherits. As in vLLM, that leaves out
// system messages, and the reply's reasoning and calls.
func (x *exchange) remember() {
	if x.cfg.NoStore || x.asked.Get("store").Type == gjson.False {
		return
	}
	var kept []any
	for _, m := range x.req.json.Get("messages").Array() {
		if m.Get("role").Str != "system" {
			kept = append(kept, m)
		}
	}
	if text := x.replies[0].join(content); text != "" {
		kept = append(kept, object{"role", "assistant", "content", text})
	}
	x.store.put(x.id, string(marshal(kept)))
}

// A turn is a chat message. An assistant's can be spread over several items.
type turn struct {
	role, content, reasoning any
	calls                    []object
}

func appendItem(turns []turn, item gjson.Result) ([]turn, *apiError) {
	// assistant returns the last turn, or a new one if that has no room.
	assistant := func(hasRoom func(turn) bool) *turn {
		if n := len(turns); n == 0 || turns[n-1].role != "assistant" || !hasRoom(turns[n-1]) {
			turns = append(turns, turn{role: "assistant"})
		}
		return &turns[len(turns)-1]
	}
	switch kind, role, text := item.Get("type").Str, item.Get("role").Str, item.Get("content"); {
	case item.Type == gjson.String:
		turns = append(turns, turn{role: "user", content: item})
	case kind == "function_call" && item.Get("call_id").Exists() && item.Get("arguments").Type == gjson.String:
		t := assistant(func(turn) bool { return true })
		t.calls = append(t.calls, object{"function", object{"name", item.Get("name"), "arguments", item.Get("arguments")}})
	case kind == "function_call_output" && item.Get("call_id").Exists():
		turns = append(turns, turn{role: "tool", content: item.Get("output")})
	case kind == "reasoning" && item.Get("summary").IsArray() && item.Get("encrypted_content").Str == "":
		if text = text.Get("0.text"); !text.Exists() {
			text = item.Get("summary.0.text")
		}
		assistant(func(t turn) bool { return t.reasoning == nil }).reasoning = text
	case role == "assistant" && (kind == "message" || text.Get("0.type").Str != "output_text"):
		if text.IsArray() {
			text = text.Get("0.text")
		}
		assistant(func(t turn) bool { return t.content == nil }).content = text
	case role == "user" || role == "system" || role == "developer":
		for _, part := range text.Array() {
			if kind := part.Get("type").Str; text.IsArray() && kind != "input_text" && kind != "input_image" && kind != "input_file" {
				return nil, malformed("input", "unknown content part type")
			}
		}
		turns = append(turns, turn{role: role, content: text})
	default:
		return nil, malformed("input", "an input item has an unknown type or lacks a field")
	}
	return turns, nil
}

func (x *exchange) responsesToChat() (object, *apiError) {
	asked := x.asked
	var messages []any
	if instructions := asked.Get("instructions"); instructions.Str != "" {
		messages = append(messages, object{"role", "system", "content", instructions})
	}
	if id := asked.Get("previous_response_id"); id.Type != gjson.Null {
		history, found := x.store.get(id.Str)
		if !found {
			return nil, &apiError{"Response with id '" + id.Str + "' not found.", "invalid_request_error", new("response_id"), http.StatusNotFound}
		}
		for _, m := range gjson.Parse(history).Array() {
			messages = append(messages, m)
		}
	}
	if input := asked.Get("input"); input.Type != gjson.String && !input.IsArray() {
		return nil, malformed("input", "input must be a string or a list of items")
	}
	var turns []turn
	for _, item := range asked.Get("input").Array() {
		var err *apiError
		if turns, err = appendItem(turns, item); err != nil {
			return nil, err
		}
	}
	for _, t := range turns {
		messages = append(messages, object{"role", t.role, "content", t.content, "reasoning", t.reasoning, "tool_calls", t.calls})
	}
	chat := object{"messages", messages}.with("max_tokens", asked.Get("max_output_tokens"))
	for _, field := range []string{"temperature", "top_p", "stop", "ignore_eos", "cache_salt"} {
		chat = chat.with(field, asked.Get(field))
	}
	chat = withFunctions(chat, asked.Get(`tools.#(type=="function")#`), "parameters")
	if asked.Get("tool_choice").IsObject() {
		return append(chat, "tool_choice", namedChoice(asked)), nil
	}
	if !asked.Get("tools.0").Exists() && asked.Get("tool_choice").Str == "auto" {
		return chat, nil
	}
	return chat.with("tool_choice", asked.Get("tool_choice")), nil
}

func (p passage) part(logprobs any) object {
	if p.channel == reasoning {
		return object{"text", p.text, "type", "reasoning_text"}
	}
	return object{"annotations", []object{}, "text", p.text, "type", "output_text", "logprobs", logprobs}
}

func (p passage) item(done bool) object {
	status, parts, arguments := "in_progress", []object{}, ""
	if done {
		status, parts, arguments = "completed", []object{p.part(nil)}, p.text
	}
	switch p.channel {
	case reasoning:
		return object{"id", p.id, "summary", []object{}, "type", "reasoning", "content", parts, "encrypted_content", nil, "status", status}
	case toolArguments:
		return object{"arguments", arguments, "call_id", p.callID, "name", p.name, "type", "function_call", "id", p.id,
			"async", nil, "caller", nil, "namespace", nil, "status", status}
	}
	return object{"id", p.id, "content", parts, "role", "assistant", "status", status, "type", "message", "phase", nil}
}

// response describes the exchange, and repeats much of the request as vLLM does.
func (x *exchange) response(passages []passage, done bool) object {
	asked, status, none := x.asked, "in_progress", []object{}
	var items, tools []object
	var incomplete, usage any
	if done {
		if status = "completed"; x.replies[0].finish == "length" {
			status, incomplete = "incomplete", object{"reason", "max_output_tokens"}
		}
		for _, p := range passages {
			items = append(items, p.item(true))
		}
		usage = object{"input_tokens", x.seen.PromptTokens,
			"input_tokens_details", object{"cached_tokens", x.seen.CachedTokens, "cache_write_tokens", x.createdTokens(),
				"input_tokens_per_turn", none, "cached_tokens_per_turn", none},
			"output_tokens", x.seen.OutputTokens,
			"output_tokens_details", object{"reasoning_tokens", x.replies[0].count(reasoning), "tool_output_tokens", 0,
				"output_tokens_per_turn", none, "tool_output_tokens_per_turn", none},
			"total_tokens", x.seen.PromptTokens + x.seen.OutputTokens}
	}
	var choice any = "none"
	for _, t := range asked.Get("tools").Array() {
		choice = "auto"
		tools = append(tools, object{"name", t.Get("name"), "parameters", t.Get("parameters"), "strict", t.Get("strict"), "type", t.Get("type"),
			"allowed_callers", nil, "async", nil, "defer_loading", nil, "description", t.Get("description"), "output_schema", nil})
	}
	if c := asked.Get("tool_choice"); c.IsObject() {
		choice = object{"name", c.Get("name"), "type", c.Get("type")}
	} else if c.Str != "" {
		choice = c
	}
	return object{"id", x.id, "created_at", int(x.seen.Arrived.Unix()), "incomplete_details", incomplete,
		"instructions", asked.Get("instructions"), "metadata", asked.Get("metadata"), "model", x.req.Model, "object", "response",
		"output", items, "parallel_tool_calls", true, "temperature", valueOr(x.req.Temperature, 1), "tool_choice", choice,
		"tools", tools, "top_p", valueOr(x.req.TopP, 1), "background", false,
		"max_output_tokens", valueOr(x.req.MaxTokens, x.cfg.MaxModelLen-x.seqs[0].promptLen), "max_tool_calls", nil,
		"previous_response_id", asked.Get("previous_response_id"), "prompt", nil, "reasoning", nil, "service_tier", "auto",
		"status", status, "text", asked.Get("text"), "top_logprobs", nil, "truncation", "disabled", "usage", usage,
		"user", asked.Get("user"), "presence_penalty", 0, "frequency_penalty", 0, "kv_transfer_params", nil,
		"ec_transfer_params", nil, "input_messages", nil, "output_messages", nil}
}

func (x *exchange) answerResponse(ctx context.Context, w http.ResponseWriter) {
	switch passages := x.replies[0].passages(); {
	case x.req.Stream:
		x.streamResponse(ctx, newEventStream(w), passages)
	case x.wait(ctx):
		x.remember()
		writeJSON(w, http.StatusOK, x.response(passages, true))
	default:
		errClosed.write(w)
	}
}

func (x *exchange) streamResponse(ctx context.Context, out *eventStream, passages []passage) {
	number := 0
	event := func(kind string, before object, after ...any) {
		kind = "response." + kind
		out.named(kind, slices.Concat(before, object{"sequence_number", number}, after, object{"type", kind}))
		number++
	}
	event("created", object{"response", x.response(nil, false)})
	event("in_progress", object{"response", x.response(nil, false)})
	none := []object{}
	finished := x.narrate(ctx, out, passages, narrator{
		open: func(index int, p passage) {
			event("output_item.added", object{"item", p.item(false), "output_index", index})
			if p.text = ""; p.channel == content {
				event("content_part.added", object{"content_index", 0, "item_id", p.id, "output_index", index, "part", p.part(none)})
			}
		},
		delta: func(index int, p passage, text string) {
			switch p.channel {
			case reasoning:
				event("reasoning_text.delta", object{"content_index", 0, "delta", text, "item_id", p.id, "output_index", index})
			case toolArguments:
				event("function_call_arguments.delta", object{"delta", text, "item_id", p.id, "output_index", index})
			default:
				event("output_text.delta", object{"content_index", 0, "delta", text, "item_id", p.id, "logprobs", none, "output_index", index})
			}
		},
		close: func(index int, p passage) {
			switch p.channel {
			case reasoning:
				event("reasoning_text.done", object{"content_index", 0, "item_id", p.id, "output_index", index}, "text", p.text)
			case toolArguments:
				const kind = "response.function_call_arguments.done"
				out.named(kind, object{"arguments", p.text, "item_id", p.id, "output_index", index, "sequence_number", number, "type", kind, "name", p.name})
				number++
			default:
				event("output_text.done", object{"content_index", 0, "item_id", p.id, "logprobs", none, "output_index", index}, "text", p.text)
				event("content_part.done", object{"content_index", 0, "item_id", p.id, "output_index", index, "part", p.part(nil)})
			}
			event("output_item.done", object{"item", p.item(true), "output_index", index})
		},
	})
	if finished {
		x.remember()
		event("completed", object{"response", x.response(passages, true)})
	} else {
		out.named("error", object{"error", errClosed})
	}
	_ = out.flush() // a client that has left needs no answer
}
