package sim

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

var messagesDialect = dialect{chat: true, idPrefix: "chatcmpl-",
	toChat: (*exchange).messagesToChat, answer: (*exchange).answerMessage, refuse: (*apiError).writeAnthropic}

func (e *apiError) anthropic() object {
	return object{"type", "error", "error", object{"type", e.Type, "message", e.Message}}
}

func (e *apiError) writeAnthropic(w http.ResponseWriter) { writeJSON(w, e.Code, e.anthropic()) }

// messagesToChat passes on neither ignore_eos nor min_tokens: this API cannot force a length.
func (x *exchange) messagesToChat() (object, *apiError) {
	asked := x.asked
	for _, field := range []string{"model", "messages", "max_tokens"} {
		if asked.Get(field).Type == gjson.Null {
			return nil, malformed(field, "%s is required", field)
		}
	}
	messages := appendSystem(nil, asked.Get("system"))
	for _, m := range asked.Get("messages").Array() {
		var err *apiError
		switch role := m.Get("role").Str; role {
		case "system":
			messages = appendSystem(messages, m.Get("content"))
		case "user", "assistant":
			messages, err = appendBlocks(messages, role, m.Get("content"))
		default:
			err = malformed("messages", "a role must be user, assistant or system")
		}
		if err != nil {
			return nil, err
		}
	}
	chat := object{"messages", messages}.with("stop", asked.Get("stop_sequences"))
	for _, field := range []string{"max_tokens", "temperature", "top_p", "cache_salt"} {
		chat = chat.with(field, asked.Get(field))
	}
	for _, tool := range asked.Get("tools").Array() {
		if !tool.Get("input_schema").IsObject() {
			return nil, malformed("tools", "a tool needs an input_schema")
		}
	}
	chat = withFunctions(chat, asked.Get("tools"), "input_schema")
	switch kind := asked.Get("tool_choice.type").Str; kind {
	case "":
	case "any":
		chat = append(chat, "tool_choice", "required")
	case "tool":
		chat = append(chat, "tool_choice", namedChoice(asked))
	default:
		chat = append(chat, "tool_choice", kind)
	}
	return chat, nil
}

func withFunctions(chat object, tools gjson.Result, schemaField string) object {
	var functions []object
	for _, tool := range tools.Array() {
		function := object{"name", tool.Get("name")}.with("description", tool.Get("description")).with("parameters", tool.Get(schemaField))
		functions = append(functions, object{"type", "function", "function", function})
	}
	if functions == nil {
		return chat
	}
	return append(chat, "tools", functions)
}

func namedChoice(asked gjson.Result) object {
	return object{"type", "function", "function", object{"name", asked.Get("tool_choice.name")}}
}

func appendSystem(messages []object, system gjson.Result) []object {
	text := system.Str
	for _, block := range system.Array() {
		if s := block.Get("text").Str; block.IsObject() && !strings.HasPrefix(s, "x-anthropic-billing-header") {
			text += s
		}
	}
	if text == "" {
		return messages
	}
	return append(messages, object{"role", "system", "content", text})
}

func appendBlocks(messages []object, role string, blocks gjson.Result) ([]object, *apiError) {
	if !blocks.IsArray() {
		return append(messages, object{"role", role, "content", blocks}), nil
	}
	var parts, calls []object
	var thought string
	for _, block := range blocks.Array() {
		switch block.Get("type").Str {
		case "text":
			parts = append(parts, object{"type", "text", "text", block.Get("text")})
		case "image":
			source := block.Get("source")
			url := cmp.Or(source.Get("url").Str, "data:"+source.Get("media_type").Str+";base64,"+source.Get("data").Str)
			parts = append(parts, object{"type", "image_url", "image_url", object{"url", url}})
		case "thinking":
			thought += block.Get("thinking").Str
		case "tool_use":
			if input := block.Get("input"); input.Type != gjson.Null && !input.IsObject() {
				return nil, malformed("messages", "a tool's input must be an object")
			}
			calls = append(calls, object{"function", object{"name", block.Get("name"), "arguments", block.Get("input").Raw}})
		case "tool_result":
			var err *apiError
			if messages, err = appendBlocks(messages, "tool", block.Get("content")); err != nil {
				return nil, err
			}
		case "redacted_thinking", "tool_reference":
		default:
			return nil, malformed("messages", "unknown block type")
		}
	}
	if role == "user" && parts == nil {
		return messages, nil
	}
	return append(messages, object{"role", role, "content", parts, "reasoning", thought, "tool_calls", calls}), nil
}

func (p passage) block() object {
	switch p.channel {
	case reasoning:
		return object{"type", "thinking", "thinking", p.text}
	case toolArguments:
		var input any = object{}
		if gjson.Valid(p.text) {
			input = gjson.Parse(p.text)
		}
		return object{"type", "tool_use", "id", p.callID, "name", p.name, "input", input}
	}
	return object{"type", "text", "text", p.text}
}

func (r *reply) stopReason() string {
	switch {
	case r.finish == "length":
		return "max_tokens"
	case r.stopString != "":
		return "stop_sequence"
	case r.count(toolName) > 0:
		return "tool_use"
	}
	return "end_turn"
}

// messageUsage splits the prompt three ways, where the other APIs give its total.
func (x *exchange) messageUsage() object {
	if x.cfg.NoCacheDetails {
		return object{"input_tokens", x.seen.PromptTokens, "output_tokens", x.seen.OutputTokens}
	}
	return object{"input_tokens", x.seen.PromptTokens - x.seen.CachedTokens - x.createdTokens(), "output_tokens", x.seen.OutputTokens,
		"cache_creation_input_tokens", x.createdTokens(), "cache_read_input_tokens", x.seen.CachedTokens}
}

func (x *exchange) message(blocks []object, stopReason any) object {
	return object{"id", x.id, "type", "message", "role", "assistant", "content", blocks, "model", x.req.Model, "stop_reason", stopReason}
}

func (x *exchange) answerMessage(ctx context.Context, w http.ResponseWriter) {
	r := &x.replies[0]
	if x.req.Stream {
		x.streamMessage(ctx, newEventStream(w), r)
		return
	}
	if !x.wait(ctx) {
		errClosed.writeAnthropic(w)
		return
	}
	var blocks []object
	for _, p := range r.passages() {
		blocks = append(blocks, p.block())
	}
	message := x.message(blocks, r.stopReason())
	if r.stopString != "" {
		message = append(message, "stop_sequence", r.stopString)
	}
	writeJSON(w, http.StatusOK, append(message, "usage", x.messageUsage()))
}

func (x *exchange) streamMessage(ctx context.Context, out *eventStream, r *reply) {
	event := func(kind string, members ...any) { out.named(kind, append(object{"type", kind}, members...)) }
	finished := x.narrate(ctx, out, r.passages(), narrator{
		start: func() {
			usage := object{"input_tokens", x.seqs[0].promptLen, "output_tokens", 0}
			event("message_start", "message", append(x.message(nil, nil), "stop_sequence", nil, "usage", usage))
		},
		open: func(index int, p passage) {
			p.text = ""
			event("content_block_start", "content_block", p.block(), "index", index)
		},
		delta: func(index int, p passage, text string) {
			delta := object{"type", "text_delta", "text", text}
			switch p.channel {
			case reasoning:
				delta = object{"type", "thinking_delta", "thinking", text}
			case toolArguments:
				delta = object{"type", "input_json_delta", "partial_json", text}
			}
			event("content_block_delta", "delta", delta, "index", index)
		},
		close: func(index int, _ passage) { event("content_block_stop", "index", index) },
	})
	if finished {
		event("message_delta", "delta", object{"stop_reason", r.stopReason(), "stop_sequence", orNull(r.stopString)}, "usage", x.messageUsage())
		event("message_stop")
	} else {
		out.named("error", errClosed.anthropic())
	}
	_ = out.flush() // a client that has left needs no answer
}
