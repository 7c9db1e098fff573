package foreign

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// LiteLLM's logging payloads and spend rows also hold keys, users and addresses,
// so only the fields named here are read.
var liteLLM = dialect{
	name:    "LiteLLM",
	matches: isLiteLLM,
	start: func(f *File) func(*row) error {
		sessions := &f.im.sharedSessions
		f.finish = sessions.finish
		return func(r *row) error {
			to := liteLLMCall(r)
			if to == nil {
				return nil
			}
			if r.get("cache_hit").Bool() || r.label("cache_hit") == "True" {
				f.note("requests that LiteLLM answered from its own cache are left out: %d")
				return nil
			}
			id := cmp.Or(r.label("request_id"), r.label("id"))
			rec := f.counted(trace.ClockUTC, r.instant("startTime", time.Second), r.count("prompt_tokens"), r.count("completion_tokens"))
			rec.Model, rec.Session = liteLLMModel(r), digest(cmp.Or(r.label("session_id"), r.label("trace_id")))
			liteLLMOutcome(r, rec)
			if as, body := liteLLMBody(r, to); body != nil {
				setBody(r, rec, as, body)
			} else {
				liteLLMPrefix(r, rec)
			}
			liteLLMReply(r, rec, to)
			if r.err == nil {
				sessions.see(rec, id)
			}
			return f.addLogged(r, id, rec)
		}
	},
}

var (
	// No other tool's log has these.
	liteLLMOwnFields = []string{"call_type", "spend", "response_cost", "model_group", "custom_llm_provider", "proxy_server_request"}
	// A query may have selected only some of these.
	liteLLMCommonFields = strings.Fields(`id request_id trace_id session_id status model model_id stream cache_hit cache_key
		startTime endTime completionStartTime response_time request_duration_ms prompt_tokens completion_tokens total_tokens
		messages response model_parameters metadata request_tags api_key api_base user end_user team_id requester_ip_address`)
	// A tracing tool says what kind of step a row is, and which it belongs to.
	spanField = regexp.MustCompile(`type$|kind$|span|parent`)
)

// isLiteLLM allows for tracing tools, which give a start and token counts to spans that are no requests.
func isLiteLLM(r *row) bool {
	if !r.has("startTime") || !r.has("completion_tokens") && !r.has("call_type") {
		return false
	}
	isOther := func(name string) bool {
		return name != "" && !slices.ContainsFunc(liteLLMCommonFields, func(common string) bool { return fold(common) == name })
	}
	isSpendRow := r.has("request_id") && !slices.ContainsFunc(r.names, spanField.MatchString)
	return slices.ContainsFunc(liteLLMOwnFields, r.has) || isSpendRow || !slices.ContainsFunc(r.names, isOther)
}

// An "a" before a call's type makes it the asynchronous one.
var liteLLMCalls = map[string]*api.API{
	"completion": api.Chat, "text_completion": api.Completions, "anthropic_messages": api.Messages, "responses": api.Responses,
}

// liteLLMCall returns nil for a call that is left out.
func liteLLMCall(r *row) *api.API {
	call := strings.ToLower(r.label("call_type"))
	if call == "" {
		r.file.note("calls without a call_type are read as chats: %d")
		return api.Chat
	}
	to := cmp.Or(liteLLMCalls[call], liteLLMCalls[strings.TrimPrefix(call, "a")])
	if to == nil {
		note := "calls of the type " + call + " are left out: %d"
		if !plainName.MatchString(call) || r.file.counts[note] == 0 && len(r.file.notes) > maxNamed {
			note = "calls of other types are left out: %d"
		}
		r.file.note(note)
	}
	return to
}

// liteLLMModel is the name that the client asked for. That in "model" begins with the provider's, and no server knows it.
func liteLLMModel(r *row) string { return cmp.Or(r.label("model_group"), r.label("model")) }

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
		setFailed(rec)
		code := cmp.Or(r.object("error_information").get("error_code").Int(), metadata.object("error_information").get("error_code").Int())
		if code >= 400 && code < 600 {
			rec.Status = new(int(code))
		}
	}
}

// setFailed drops the zeros that stand for the counts of a call that failed.
func setFailed(rec *format.Record) {
	rec.Outcome, rec.OutputTokens = trace.HTTPError, nil
	if orZero(rec.PromptTokens) == 0 {
		rec.PromptTokens = nil
	}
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
