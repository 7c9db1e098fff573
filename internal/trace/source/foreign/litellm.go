package foreign

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// LiteLLM's logging payloads and spend rows also hold keys, users and addresses,
// so only the fields named here are read.
var liteLLM = dialect{
	name: "LiteLLM",
	matches: func(r *row) bool {
		return r.has("startTime") && (r.has("completion_tokens") || r.has("call_type"))
	},
	start: func(f *File) func(*row) error {
		return func(r *row) error {
			to := liteLLMCalls[strings.ToLower(r.label("call_type"))]
			switch {
			case to == nil:
				f.note("calls that are not chat or text completions are left out: %d")
				return nil
			case r.get("cache_hit").Bool() || r.label("cache_hit") == "True":
				f.note("requests that LiteLLM answered from its own cache are left out: %d")
				return nil
			}
			rec := f.counted(trace.ClockUTC, r.instant("startTime", time.Second), r.count("prompt_tokens"), r.count("completion_tokens"))
			rec.Model, rec.Session = r.label("model"), digest(cmp.Or(r.label("session_id"), r.label("trace_id")))
			liteLLMOutcome(r, rec)
			if body := liteLLMBody(r, to); body != nil {
				setBody(r, rec, to, body)
				if reply := r.json("response").Get("choices.#.message"); reply.Get("0").IsObject() {
					rec.Reply = api.EncodeReply(api.ParseReply([]byte(`{"choices":` + reply.Raw + `}`)))
				}
			} else {
				liteLLMPrefix(r, rec)
			}
			return f.addLogged(r, cmp.Or(r.label("request_id"), r.label("id")), rec)
		}
	},
}

var liteLLMCalls = map[string]*api.API{
	"": api.Chat, "completion": api.Chat, "acompletion": api.Chat,
	"text_completion": api.Completions, "atext_completion": api.Completions,
}

func liteLLMOutcome(r *row, rec *format.Record) {
	since := func(name string) *float64 {
		if !r.given(name) {
			return nil
		}
		return new(float64(max(0, r.instant(name, time.Second)-rec.Arrival)) / 1000)
	}
	rec.Outcome, rec.E2EMillis = trace.OK, since("endTime")
	// Without a stream, the first token's time is set to the last one's.
	if first := since("completionStartTime"); first != nil && *first < orZero(rec.E2EMillis) {
		rec.TTFTMillis = first
	}
	metadata := r.object("metadata")
	if cmp.Or(r.label("status"), metadata.label("status")) == "failure" {
		rec.Outcome, rec.OutputTokens = trace.HTTPError, nil
		code := cmp.Or(r.object("error_information").get("error_code").Int(), metadata.object("error_information").get("error_code").Int())
		if code >= 400 && code < 600 {
			rec.Status = new(int(code))
		}
	}
}

var liteLLMParameters = []string{
	"tools", "tool_choice", "response_format", "max_tokens", "max_completion_tokens", "n", "stop", "stream",
	"temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "seed", "reasoning_effort",
}

// liteLLMBody returns nil unless the row holds the whole prompt.
func liteLLMBody(r *row, to *api.API) []byte {
	sent, parameters := r.object("proxy_server_request"), r.object("model_parameters")
	prompt := r.json("messages")
	if !prompt.Get("0").IsObject() {
		prompt = sent.json("messages")
	}
	if !prompt.Get("0").IsObject() || strings.Contains(prompt.Raw, "redacted-by-litellm") || strings.Contains(prompt.Raw, "litellm_truncated") {
		return nil
	}
	body := api.Fields{"messages": prompt.Raw}
	if to == api.Completions {
		if body = (api.Fields{"prompt": prompt.Get("0.content").Raw}); prompt.Get("0.content").Type != gjson.String {
			return nil
		}
	}
	body.SetModel(r.label("model"))
	for _, name := range liteLLMParameters {
		body[name] = cmp.Or(parameters.get(name).Raw, sent.get(name).Raw)
	}
	if r.get("stream").Bool() {
		body["stream"] = "true"
	}
	return body.Apply([]byte("{}"))
}

func liteLLMPrefix(r *row, rec *format.Record) {
	hashes := r.object("metadata").object("spend_logs_metadata").object("prefix_block_hashes")
	ids, size := hashes.ids("hash_ids", 16), orZero(hashes.count("block_size"))
	if len(ids) == 0 || size == 0 {
		return
	}
	// The blocks are of LiteLLM's own serialization, not of the model's tokens.
	if len(ids) != (orZero(rec.PromptTokens)+size-1)/size {
		r.file.note(misfitIDs)
	}
	rec.Prefix = &format.Prefix{Scope: r.file.Format, BlockSize: size, IDs: ids}
}
