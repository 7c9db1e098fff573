package foreign

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// langfuseOwnFields are in its exports to a bucket, from its page, or from its API, and in no other tool's.
var langfuseOwnFields = []string{"parent_observation_id", "usage_details", "provided_model_name", "cost_details", "prompt_version", "status_message"}

// Of Langfuse's observations only a generation is a request. They also hold users and metadata, which are not read.
var langfuse = dialect{
	name: "Langfuse",
	matches: func(r *row) bool {
		isGeneration := r.has("trace_id") && r.has("id") && strings.EqualFold(r.peek("type").Str, "generation")
		return r.has("start_time") && r.has("type") && (isGeneration || slices.ContainsFunc(langfuseOwnFields, r.has))
	},
	start: func(f *File) func(*row) error {
		return func(r *row) error {
			if r.need("type"); !strings.EqualFold(r.label("type"), "generation") {
				f.note("observations that are not generations, such as spans and events, are left out: %d")
				return nil
			}
			rec := f.counted(trace.ClockUTC, r.instant("start_time", 0), nil, nil)
			rec.Model, rec.Session = r.label(r.firstGiven("provided_model_name", "model")), digest(r.label("session_id"))
			langfuseUsage(r, rec)
			langfuseText(r, rec)
			if rec.PromptTokens == nil && len(rec.Body) == 0 {
				f.note("generations with neither token counts nor a prompt are left out: %d")
				return nil
			}
			langfuseOutcome(r, rec)
			return f.addLogged(r, r.label("id"), rec)
		}
	},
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
	prompt := cmp.Or(usage.count(usage.firstGiven("input", "prompt_tokens")), r.count(r.firstGiven("input_usage", "prompt_tokens")))
	output := cmp.Or(usage.count(usage.firstGiven("output", "completion_tokens")), r.count(r.firstGiven("output_usage", "completion_tokens")))
	cached := usage.count(usage.firstGiven("input_cached_tokens", "cache_read_input_tokens", "input_cache_read"))
	total := usage.count("total")
	if unit := usage.label("unit"); unit != "" && !strings.EqualFold(unit, "tokens") || orZero(prompt) == 0 && cached == nil {
		return // a zero stands for no count
	}
	if total == nil || *total != orZero(prompt)+orZero(output) {
		for _, name := range usage.names {
			switch {
			case name == "input", name == "output", strings.Contains(name, "cost"), strings.HasSuffix(name, "predictiontokens"):
			case strings.Contains(name, "input"):
				prompt = new(orZero(prompt) + orZero(usage.count(name)))
			case strings.Contains(name, "output"):
				output = new(orZero(output) + orZero(usage.count(name)))
			}
		}
	}
	setCounts(rec, prompt, output, cached)
	rec.ReasoningTokens = usage.count(usage.firstGiven("output_reasoning_tokens", "output_reasoning"))
}

// langfuseText reads a prompt that is a list of messages, an object with one, or a text.
func langfuseText(r *row, rec *format.Record) {
	input, c := r.json("input"), chat{to: api.Chat, fields: api.Fields{}}
	switch {
	case input.Get("messages.0.role").Exists():
		c = readChat(r.object("input"), "messages")
	case input.IsArray() && input.Get("0.role").Exists():
		c.messages = r.items("input", input)
	case input.Type == gjson.String && input.Str != "":
		c.messages = gjson.GetBytes(api.Chat.Prompt(input.Str).Encode(), "messages").Array()
	case hasValue(input):
		r.file.note("%d generations have an input that is not messages or a text, and keep only their lengths")
	}
	if len(c.messages) == 0 {
		return
	}
	c.carry(r.object("model_parameters"))
	// The SDK writes this for a limit that was not set.
	if limit := gjson.Parse(c.fields["max_tokens"]); limit.Type != gjson.Number {
		delete(c.fields, "max_tokens")
	}
	if delete(c.fields, "stream"); r.given("completion_start_time") {
		c.fields["stream"] = "true"
	}
	setBody(r, rec, c.to, c.body(len(c.messages)))
	switch output := r.json("output"); {
	case isReply(output):
		c.messages = []gjson.Result{output}
		rec.Reply = c.reply(0)
	case r.get("output").Str != "":
		rec.Reply = api.EncodeReply([]api.Message{message(api.RoleAssistant, r.label("output"))})
	}
}
