package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxBodyBytes = 64 << 20
	maxChoices   = 1024 // over all of a request's prompts
)

// openAIFields are those that Config.RejectUnknown lets through.
var openAIFields = strings.Fields(`
	model messages prompt stream stream_options n best_of max_tokens max_completion_tokens
	temperature top_p frequency_penalty presence_penalty logit_bias logprobs top_logprobs
	seed stop echo suffix tools tool_choice parallel_tool_calls functions function_call
	response_format reasoning_effort verbosity modalities audio prediction web_search_options
	user metadata store service_tier prompt_cache_key prompt_cache_retention safety_identifier`)

// A request is the body of an inference or tokenize call.
type request struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions *struct {
		IncludeUsage    bool `json:"include_usage"`
		ContinuousUsage bool `json:"continuous_usage_stats"`
	} `json:"stream_options"`
	N                   *int     `json:"n"`
	MaxTokens           *int     `json:"max_tokens"`
	MaxCompletionTokens *int     `json:"max_completion_tokens"`
	MinTokens           int      `json:"min_tokens"`
	IgnoreEOS           bool     `json:"ignore_eos"`
	CacheSalt           *string  `json:"cache_salt"`
	AddGenerationPrompt *bool    `json:"add_generation_prompt"`
	Temperature         *float64 `json:"temperature"`
	TopP                *float64 `json:"top_p"`
	Seed                int64    `json:"seed"`

	body []byte
	json gjson.Result // for fields that take several shapes
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

func (s *Server) readRequest(w http.ResponseWriter, r *http.Request) (*request, *apiError) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return nil, badRequest("", "cannot read the body: %v", err)
	}
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return nil, badRequest("", "Content-Type must be application/json")
	}
	return s.parseRequest(body)
}

func (s *Server) parseRequest(body []byte) (*request, *apiError) {
	req := &request{body: body, json: gjson.ParseBytes(body)}
	err := json.Unmarshal(body, req)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return nil, malformed(wrong.Field, "%s has the wrong type", wrong.Field)
	}
	if err != nil || !req.json.IsObject() {
		return nil, malformed("", "the body is not a JSON object")
	}
	if req.Model = cmp.Or(req.Model, s.cfg.Model); req.Model != s.cfg.Model && !slices.Contains(s.cfg.Adapters, req.Model) {
		return nil, &apiError{"The model `" + req.Model + "` does not exist.", "NotFoundError", new("model"), http.StatusNotFound}
	}
	return req, nil
}

func (r *request) validate(cfg Config) *apiError {
	if cfg.RejectUnknown {
		for key := range r.json.ForEach {
			if !slices.Contains(openAIFields, key.Str) {
				return badRequest(key.Str, "unknown field %q", key.Str)
			}
		}
	}
	switch salt, topP := valueOr(r.CacheSalt, "none"), valueOr(r.TopP, 1); {
	case !r.Stream && len(r.json.Get("stream_options").Map()) > 0:
		return badRequest("stream_options", "stream_options needs stream to be true")
	case valueOr(r.N, 1) < 1 || valueOr(r.N, 1) > maxChoices:
		return badRequest("n", "n must be from 1 to %d", maxChoices)
	case valueOr(r.Temperature, 1) == 0 && valueOr(r.N, 1) > 1:
		return badRequest("n", "n must be 1 at temperature 0")
	case valueOr(r.Temperature, 1) < 0:
		return badRequest("temperature", "temperature must not be negative")
	case topP <= 0 || topP > 1:
		return badRequest("top_p", "top_p must be above 0 and at most 1")
	case salt == "" || len(salt) > 128 || strings.ContainsAny(salt, "@/\\\x00"):
		return badRequest("cache_salt", `cache_salt must be 1 to 128 characters, without @, /, \ or NUL`)
	}
	return nil
}

func (r *request) chatPrompt(cfg Config) ([]token, *apiError) {
	messages, tools := r.json.Get("messages"), r.json.Get("tools")
	list := messages.Array()
	if !messages.IsArray() || len(list) == 0 {
		return nil, malformed("messages", "messages must be a list that is not empty")
	}
	if tools.Type != gjson.Null && (!tools.IsArray() || len(tools.Array()) == 0) {
		return nil, badRequest("tools", "tools must be a list that is not empty")
	}
	t := template{ignoreTools: cfg.IgnoreTools}
	if err := t.render(list, tools.Array()); err != nil {
		return nil, err
	}
	if valueOr(r.AddGenerationPrompt, true) {
		t.open("assistant")
	}
	return t.tokens, nil
}

// textPrompts reads a string, a list of token ids, or a list of either.
func (r *request) textPrompts(field string) ([][]token, *apiError) {
	prompt := r.json.Get(field)
	items := []gjson.Result{prompt}
	if list := prompt.Array(); prompt.IsArray() && len(list) > 0 && list[0].Type != gjson.Number {
		items = list
	}
	prompts := make([][]token, len(items))
	for i, item := range items {
		prompts[i] = appendText(nil, item.Str)
		if item.IsArray() {
			for _, id := range item.Array() {
				if id.Type != gjson.Number || id.Num < 0 || id.Num > math.MaxInt32 || id.Num != math.Trunc(id.Num) {
					return nil, badRequest(field, "a token id is out of vocabulary")
				}
				prompts[i] = append(prompts[i], token(id.Num))
			}
		}
		if len(prompts[i]) == 0 {
			return nil, badRequest(field, "%s must be text or token ids, and not empty", field)
		}
	}
	return prompts, nil
}

// sampling works out the settings for a prompt of the given length.
func (r *request) sampling(cfg Config, chat bool, promptLen int) (sampling, *apiError) {
	s := sampling{
		maxTokens: valueOr(r.MaxTokens, 16),
		minTokens: r.MinTokens,
		ignoreEOS: r.IgnoreEOS,
		reasoning: chat && cfg.Reasoning,
		continues: !chat,
	}
	room := cfg.MaxModelLen - promptLen
	if chat {
		s.maxTokens = valueOr(cmp.Or(r.MaxCompletionTokens, r.MaxTokens), max(1, room))
	}
	switch {
	case s.maxTokens < 1:
		return s, badRequest("max_tokens", "max_tokens must be at least 1")
	case s.maxTokens > room:
		return s, badRequest("input_tokens", "This model's maximum context length is %d tokens. The request has %d input tokens and asks for %d output tokens.",
			cfg.MaxModelLen, promptLen, s.maxTokens)
	case s.minTokens < 0 || s.minTokens > s.maxTokens:
		return s, badRequest("", "min_tokens must be from 0 to max_tokens=%d", s.maxTokens)
	}
	for _, stop := range r.json.Get("stop").Array() {
		if stop.Str == "" {
			return s, badRequest("stop", "stop must hold strings that are not empty")
		}
		s.stop = append(s.stop, stop.Str)
	}
	if chat {
		if err := r.chooseTools(&s); err != nil {
			return s, err
		}
	}
	if cfg.IgnoreTools && s.toolChoice == "auto" {
		s.toolChoice = "none" // the model has not been told of any
	}
	return s, nil
}

func (r *request) chooseTools(s *sampling) *apiError {
	choice := r.json.Get("tool_choice")
	switch {
	case choice.Type == gjson.Null:
		s.toolChoice = "auto"
	case choice.IsObject():
		s.toolChoice = "named"
	case choice.Str == "auto" || choice.Str == "required" || choice.Str == "none":
		s.toolChoice = choice.Str
	default:
		return badRequest("tool_choice", "tool_choice must be none, auto, required or a named function")
	}
	for i, t := range r.json.Get("tools").Array() {
		name := t.Get("function.name").Str
		if name == "" {
			return badRequest("tools", "tool %d has no function name", i)
		}
		if s.toolChoice != "named" || name == choice.Get("function.name").Str {
			s.tools = append(s.tools, tool{name, t.Get("function.parameters.properties.@keys.0").Str})
		}
	}
	if len(s.tools) == 0 && choice.Type != gjson.Null && s.toolChoice != "none" {
		return badRequest("tool_choice", "tool_choice matches nothing in tools")
	}
	return nil
}
