package foreign

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/trace"
)

// langfuseOwnFields are in its exports to a bucket, from its page, or from its API, and in no other tool's.
var langfuseOwnFields = []string{"parent_observation_id", "usage_details", "provided_model_name", "cost_details", "prompt_version", "status_message"}

// Of Langfuse's observations only a generation is a request. They also hold users and metadata, which are not read.
var langfuse = dialect{
	name: "Langfuse",
	matches: func(r *row) bool {
		isObservation := r.has("trace_id") && r.has("id") && (r.has("project_id") || strings.EqualFold(r.peek("type").Str, "generation"))
		return r.has("start_time") && r.has("type") && (isObservation || slices.ContainsFunc(langfuseOwnFields, r.has))
	},
	start: func(f *File) func(*row) error {
		var generations, parents keyset.Set
		return func(r *row) error {
			unquoteCells(r)
			if r.need("type"); !strings.EqualFold(r.label("type"), "generation") {
				f.note("observations that are not generations, such as spans and events, are left out: %d")
				return nil
			}
			rec := f.counted(trace.ClockUTC, r.instant("start_time", 0), nil, nil)
			rec.Model, rec.Session = r.label(r.firstGiven("provided_model_name", "model")), digest(r.label("session_id"))
			langfuseUsage(r, rec)
			if orZero(rec.OutputTokens) == 0 && strings.Contains(strings.ToLower(r.label("name")+" "+rec.Model), "embed") {
				f.note("generations that are embeddings are left out: %d")
				return nil
			}
			langfuseText(r, rec)
			if rec.PromptTokens == nil && len(rec.Body) == 0 {
				f.note("generations with neither token counts nor a prompt are left out: %d")
				return nil
			}
			langfuseOutcome(r, rec)
			id, parent := mix.String(r.label("id")), mix.String(r.label("parent_observation_id"))
			if r.given("id") && (parents.Has(id) || generations.Has(parent)) {
				f.note("%d generations lie within another, and count twice if two libraries traced one call")
			}
			generations.Add(id)
			parents.Add(parent)
			return f.addLogged(r, r.label("id"), rec)
		}
	},
}

// unquoteCells undoes the page's CSV, in which dates, and in some versions all texts, are JSON strings.
func unquoteCells(r *row) {
	if r.source.IsObject() {
		return
	}
	for i, cell := range r.values {
		if strings.HasPrefix(cell.Str, `"`) && gjson.Valid(cell.Str) {
			r.values[i] = gjson.Parse(cell.Str)
		}
	}
}

func langfuseOutcome(r *row, rec *format.Record) {
	since := func(name string) *float64 {
		if !r.given(name) {
			return nil
		}
		if micros := r.instant(name, 0) - rec.Arrival; micros >= 0 {
			return new(float64(micros) / 1000)
		}
		return nil
	}
	rec.TTFTMillis, rec.E2EMillis = since("completion_start_time"), since("end_time")
	if rec.E2EMillis != nil {
		rec.Outcome = trace.OK
	}
	if strings.EqualFold(r.label("level"), "error") {
		rec.Outcome = trace.HTTPError
	}
}

// langfuseUsage adds up the kinds of input and of output. Langfuse counts cached and reasoning tokens
// apart from the plain ones, but some clients do not, which the total then shows.
func langfuseUsage(r *row, rec *format.Record) {
	usage := r.object(r.firstGiven("usage_details", "usage"))
	input, output := usage.firstGiven("input", "prompt_tokens", "input_tokens"), usage.firstGiven("output", "completion_tokens", "output_tokens")
	prompt, reply := usage.count(input), usage.count(output)
	cached := usage.count(usage.firstGiven("input_cached_tokens", "cache_read_input_tokens", "input_cache_read"))
	if unit := usage.label("unit"); unit != "" && !strings.EqualFold(unit, "tokens") {
		return
	}
	total := usage.count(usage.firstGiven("total", "total_tokens"))
	if total == nil || *total != orZero(prompt)+orZero(reply) || orZero(cached) > orZero(prompt) {
		for i, name := range usage.names {
			switch _, err := strconv.ParseFloat(usage.values[i].String(), 64); {
			case err != nil, name == fold(input), name == fold(output), strings.Contains(name, "cost"):
			case strings.Contains(name, "priority"): // the same tokens again, by their price
			case strings.Contains(name, "input"):
				prompt = new(orZero(prompt) + orZero(usage.count(name)))
			case strings.Contains(name, "output"):
				reply = new(orZero(reply) + orZero(usage.count(name)))
			}
		}
	}
	prompt, reply = cmp.Or(prompt, r.count(r.firstGiven("input_usage", "prompt_tokens"))), cmp.Or(reply, r.count(r.firstGiven("output_usage", "completion_tokens")))
	if orZero(prompt) == 0 {
		return // a zero stands for no count
	}
	setCounts(rec, prompt, reply, cached)
	rec.ReasoningTokens = usage.count(usage.firstGiven("output_reasoning_tokens", "output_reasoning"))
}

// langfuseText reads a prompt that is a list of messages, an object with one, or a text.
func langfuseText(r *row, rec *format.Record) {
	input, c := r.json("input"), chat{to: api.Chat, fields: api.Fields{}}
	switch {
	case input.Get("messages.0.role").Exists() && !slices.ContainsFunc(r.items("input", input.Get("messages")), notSendable):
		c = readChat(r.object("input"), "messages")
	case input.IsArray() && input.Get("0.role").Exists():
		c.setLangfuseMessages(r.items("input", input))
	case input.Type == gjson.String && input.Str != "":
		c.messages = gjson.GetBytes(api.Chat.Prompt(input.Str).Encode(), "messages").Array()
	}
	if len(c.messages) == 0 || slices.ContainsFunc(c.messages, notSendable) {
		if hasValue(input) {
			r.file.note("%d generations have an input that is not a text or chat messages, or that links to media, and keep only their lengths")
		}
		return
	}
	settings := r.object("model_parameters")
	c.carry(settings)
	// Lists, objects and sometimes numbers are kept as text.
	for name, value := range c.fields {
		if text := gjson.Parse(value).Str; gjson.Valid(text) && settings.has(name) && (name != "stop" || strings.HasPrefix(text, "[")) {
			c.fields[name] = text
		}
	}
	if delete(c.fields, "stream"); r.given("completion_start_time") {
		c.fields["stream"] = "true"
	}
	setBody(r, rec, c.to, c.body(len(c.messages)))
	switch output := r.json("output"); {
	case isReply(output):
		c.messages = []gjson.Result{tidyMessage(output)}
		rec.Reply = c.reply(0)
	case r.get("output").Str != "":
		rec.Reply = api.EncodeReply([]api.Message{message(api.RoleAssistant, cmp.Or(output.Str, r.get("output").Str))})
	}
}

// setLangfuseMessages takes out the tools, which the handler for LangChain logs as further messages.
func (c *chat) setLangfuseMessages(items []gjson.Result) {
	var tools []string
	for _, m := range items {
		if content := m.Get("content"); m.Get("role").Str == api.RoleTool && content.Get("function.name").Exists() && content.IsObject() && !m.Get("tool_call_id").Exists() {
			tools = append(tools, content.Raw)
			continue
		}
		if c.messages = append(c.messages, tidyMessage(m)); hasAnthropicBlock(m) {
			c.to = api.Messages
		}
	}
	if tools != nil {
		c.fields["tools"] = "[" + strings.Join(tools, ",") + "]"
	}
	if c.to == api.Messages && len(c.messages) > 1 && c.messages[0].Get("role").Str == api.RoleSystem {
		c.fields["system"], c.messages = c.messages[0].Get("content").Raw, c.messages[1:]
	}
	c.to.ToolsFromChat(c.fields)
}

// notSendable tells an item of another API, such as Responses or Gemini's, and a message whose media Langfuse keeps apart.
func notSendable(m gjson.Result) bool {
	content := m.Get("content")
	return m.Get("role").Str == "" || content.IsObject() || !content.Exists() && !m.Get("tool_calls").Exists() && !m.Get("function_call").Exists() ||
		content.Get(`#(type%"*put_text")`).Exists() || content.Get(`#(type%"tool-*")`).Exists() || strings.Contains(content.Raw, "@@@langfuseMedia:")
}
