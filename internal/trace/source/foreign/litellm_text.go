package foreign

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// What LiteLLM logs in place of text.
var liteLLMStandIns = []string{"redacted-by-litellm", "litellm_truncated", "base64_data truncated", "default-message-value"}

func isWholeText(logged string) bool {
	return !slices.ContainsFunc(liteLLMStandIns, func(mark string) bool { return strings.Contains(logged, mark) })
}

// promptField is where a request of each API that is read has its prompt.
var promptField = map[*api.API]string{api.Chat: "messages", api.Messages: "messages", api.Completions: "prompt", api.Responses: "input"}

// liteLLMBody returns a nil body unless the row holds the whole prompt. A spend row
// has the client's request; a payload has messages and parameters, which LiteLLM may
// have translated into chat's form.
func liteLLMBody(r *row, to *api.API) (*api.API, []byte) {
	sent, parameters := r.jsonObject("proxy_server_request"), r.jsonObject("model_parameters")
	if inner := sent.Get("body"); inner.IsObject() {
		sent = inner
	}
	messages, sentPrompt := r.json("messages"), sent.Get(promptField[to])
	logged := messages.Get("0").IsObject() || to != api.Chat && to != api.Messages && messages.Str != ""
	if !logged && !hasValue(sentPrompt) {
		return nil, nil
	}
	asSent := !logged || to != api.Chat && hasValue(sentPrompt)
	if !asSent && isChatOnly(messages) {
		to = api.Chat
	}

	body := api.Fields{}
	carryFields(r.file, body, to, sent)
	if !asSent || to == api.Chat {
		carryFields(r.file, body, to, parameters)
		to.ToolsFromChat(body)
	}
	if !asSent {
		setLoggedPrompt(body, to, messages)
	}
	if to == api.Messages {
		delete(body, "stream_options") // of its translation into a chat
	}
	body.SetModel(liteLLMModel(r))
	if r.get("stream").Bool() {
		body["stream"] = "true"
	}
	whole := body.Apply([]byte("{}"))
	if body[promptField[to]] == "" || !isWholeText(string(whole)) {
		return nil, nil
	}
	if !asSent && to == api.Messages && body["system"] == "" {
		r.file.note(noSystemPrompt)
	}
	return to, whole
}

const noSystemPrompt = "Messages calls without a system prompt: %d; LiteLLM does not log it for a call that it translates, as for vLLM, " +
	"nor one that is a list, so their text may be shorter than it was, and only shape mode replays them at their recorded lengths"

// isChatOnly reports whether messages have tool turns in chat's form.
func isChatOnly(messages gjson.Result) bool {
	return messages.Get(`#(role=="tool")`).Exists() || messages.Get("#.tool_calls.0|0").Exists()
}

// The gateway acts on these itself, as on all that begin with its name.
var liteLLMOwnParameters = []string{
	"extra_body", "proxy_server_request", "secret_fields", "provider_specific_header", "api_version",
	"max_retries", "num_retries", "timeout", "stream_timeout", "drop_params", "tags",
}

// carryFields copies the fields that bear on the server's work.
func carryFields(f *File, body api.Fields, to *api.API, logged gjson.Result) {
	for _, object := range []gjson.Result{logged, logged.Get("extra_body")} {
		if !object.IsObject() {
			continue
		}
		for key, value := range object.ForEach {
			name := key.Str
			carry, matters := to.Logged(name)
			switch {
			case value.Type == gjson.Null:
			case carry:
				body[name] = value.Raw
			case matters && hasValue(value) && !strings.HasPrefix(name, "litellm_") && !slices.Contains(liteLLMOwnParameters, name):
				f.leaveUnread(f.fold(name))
			}
		}
	}
}

// setLoggedPrompt puts a payload's messages where the API has its prompt.
func setLoggedPrompt(body api.Fields, to *api.API, messages gjson.Result) {
	prompt := messages.Raw
	switch first := messages.Get("0"); {
	case !messages.IsArray():
	case to == api.Completions && first.Get("content").Type != gjson.String:
		prompt = ""
	case to == api.Completions && !messages.Get("1").Exists():
		prompt = first.Get("content").Raw
	case to == api.Completions:
		prompt = messages.Get("#.content").Raw
	case to == api.Messages && first.Get("role").Str == api.RoleSystem && messages.Get("1").Exists():
		_, turns, _ := strings.Cut(strings.Replace(messages.Raw, first.Raw, "", 1), ",")
		body["system"], prompt = first.Get("content").Raw, "["+turns
	}
	body[promptField[to]] = prompt
}

// liteLLMReply reads the response, which has chat's form for most calls.
func liteLLMReply(r *row, rec *format.Record, called *api.API) {
	response, form := r.json("response"), called
	if response.Get("choices.0.message").IsObject() {
		form = api.Chat
	}
	meter := form.NewMeter(http.StatusOK, "")
	meter.KeepText = len(rec.Body) > 0 && isWholeText(response.Raw)
	meter.Feed([]byte(response.Raw), 0)
	reply := meter.Finish(api.EndClean)
	if len(reply.Choices) > 0 {
		rec.Reply = api.EncodeReply(reply.Choices)
	}
	if rec.API == api.Responses.Name {
		rec.ResponseID = digest(reply.ID)
	}
	cached := cmp.Or(reply.Usage.Cached, r.object("metadata").object("usage_object").object("prompt_tokens_details").count("cached_tokens"))
	// A translated reply has a zero where the server gave no count.
	if translated := called == api.Messages || called == api.Responses; translated && orZero(cached) == 0 {
		cached = nil
	}
	rec.FinishReason, rec.CachedTokens, rec.Cache = reply.FinishReason, cached, trace.Marker(rec.PromptTokens, cached)
}
