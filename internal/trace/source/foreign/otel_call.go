package foreign

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/trace"
)

// Each attribute's names, the newest first.
var (
	spanOperation = []string{"gen_ai.operation.name", "llm.request.type", "openinference.span.kind", "traceloop.span.kind"}
	spanModel     = []string{"gen_ai.request.model", "llm.request.model", "llm.model_name", "gen_ai.response.model", "llm.response.model"}
	spanPrompt    = []string{"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.usage.prompt_tokens", "llm.token_count.prompt"}
	spanOutput    = []string{"gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.usage.completion_tokens", "llm.token_count.completion"}
	spanCached    = []string{"gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens", "llm.token_count.prompt_details.cache_read"}
	spanReasoning = []string{"gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens", "llm.usage.reasoning_tokens"}
	spanStream    = []string{"gen_ai.request.stream", "gen_ai.is_streaming", "llm.is_streaming"}
	spanTTFT      = []string{"gen_ai.response.time_to_first_chunk", "gen_ai.latency.time_to_first_token"}
	spanSession   = []string{"gen_ai.conversation.id", "session.id"}
)

var spanOperations = map[string]*api.API{
	"chat": api.Chat, "generate_content": api.Chat, "llm": api.Chat, "text_completion": api.Completions, "completion": api.Completions,
	// LiteLLM writes its call types.
	"acompletion": api.Chat, "atext_completion": api.Completions, "anthropic_messages": api.Chat, "responses": api.Chat, "aresponses": api.Chat,
}

// A modelCall is what one span says of a request.
type modelCall struct {
	rec                  *format.Record
	id, parent, observer uint64
	end                  int64
	response             uint64 // the hash of the response's id, or zero
	engine               bool   // vLLM's, which counts for itself
	piece                uint64 // of an engine's: equal for the choices of one prompt
	named                bool   // its session is not merely its trace
}

// readModelCall returns nil for any other span.
func readModelCall(s *span) *modelCall {
	a, f := s.attributes, s.file
	call := &modelCall{id: s.id, parent: s.parent, observer: s.observer, engine: a.given("gen_ai.latency.e2e")}
	to := operationOf(s, call.engine)
	if to == nil {
		return nil
	}
	rec := f.counted(trace.ClockUTC, s.instant(s.start, s.timeUnit), a.count(a.first(spanPrompt...)), a.count(a.first(spanOutput...)))
	call.rec, call.end = rec, rec.Arrival
	if s.given(s.end) {
		call.end = max(call.end, s.instant(s.end, s.timeUnit))
		rec.E2EMillis = new(float64(call.end-rec.Arrival) / 1000)
	}
	rec.Model, rec.TTFTMillis = a.label(a.first(spanModel...)), a.millis(a.first(spanTTFT...), 1000)
	rec.CachedTokens, rec.ReasoningTokens = a.count(a.first(spanCached...)), a.count(a.first(spanReasoning...))
	if name := a.firstGiven(spanStream...); name != "" {
		rec.Stream = new(a.get(name).Bool())
	}
	session := a.label(a.first(spanSession...))
	rec.Session, call.named = digest(cmp.Or(session, s.trace)), session != ""
	readSpanOutcome(s, rec)
	if id := a.label(a.first("gen_ai.response.id", "gen_ai.request.id")); id != "" {
		call.piece = mix.String(id)
		if call.engine {
			id = promptNumber.ReplaceAllString(id, "$1")
		}
		call.response = mix.String(id)
	}
	if !call.engine {
		readSpanText(s, rec, to)
	}
	return call
}

// vLLM numbers the prompts of a text completion after the id that the client is given.
var promptNumber = regexp.MustCompile(`^(cmpl-.+)-\d+$`)

// Such a span may add up the counts of the calls within it.
var spanOfWork = regexp.MustCompile(`agent|tool|workflow|task|chain`)

// operationOf returns the API of a span's text, or nil if it is no call to a model that generates.
func operationOf(s *span, engine bool) *api.API {
	a := s.attributes
	operation := strings.ToLower(a.label(a.first(spanOperation...)))
	// vLLM's spans name no operation, but only a pooling request has no limit on its reply.
	pools := engine && !a.given("gen_ai.request.max_tokens") && a.get(a.first(spanOutput...)).Int() == 0
	switch {
	case pools || strings.Contains(operation, "embedding") || strings.Contains(operation, "rerank"):
		s.file.note("calls for embeddings, reranking and scores are left out: %d")
		return nil
	case spanOperations[operation] != nil:
		return spanOperations[operation]
	case operation == "" && (a.firstGiven(spanPrompt...) != "" || a.given("gen_ai.input.messages") || a.numbered["gen_ai.prompt"] != nil):
		return api.Chat
	case a.firstGiven(spanPrompt...) != "" && !spanOfWork.MatchString(operation):
		s.file.note("spans with token counts, whose operation is none that tokentape knows, are left out: %d")
		return nil
	}
	s.file.note("spans that are not model calls, such as those of agents, tools and HTTP, are left out: %d")
	return nil
}

// Any other reason may be the user's text.
var spanFinishReasons = []string{"stop", "length", "tool_calls", "content_filter"}

func readSpanOutcome(s *span, rec *format.Record) {
	a := s.attributes
	reasons := a.json("gen_ai.response.finish_reasons")
	reason := cmp.Or(reasons.Get("0").Str, reasons.Str, a.numbered["gen_ai.completion"]["0"]["finish_reason"].Str)
	if reason == "tool_call" {
		reason = "tool_calls"
	}
	if rec.Outcome = trace.OK; slices.Contains(spanFinishReasons, reason) {
		rec.FinishReason = reason
	}
	if !s.failed() && !a.given("error.type") {
		return
	}
	setFailed(rec)
	for _, name := range []string{"http.response.status_code", "error.code", "error.type"} {
		if code := a.get(name).Int(); code >= 400 && code < 600 {
			rec.Status = new(int(code))
		}
	}
}

// spanSettings are the request's fields, by their attributes' last names.
var spanSettings = []string{"max_tokens", "temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed"}

func settingsOf(a *attributes) api.Fields {
	body := api.Fields{}
	set := func(field string, names ...string) {
		if v := a.get(a.first(names...)); v.Type == gjson.Number && !math.IsInf(v.Num, 0) {
			body[field] = v.Raw
		}
	}
	for _, name := range spanSettings {
		set(name, "gen_ai.request."+name, "llm.request."+name, "llm."+name)
	}
	set("n", "gen_ai.request.choice.count", "gen_ai.request.n")
	if stop := a.json("gen_ai.request.stop_sequences"); stop.IsArray() {
		body["stop"] = stop.Raw
	}
	return body
}
