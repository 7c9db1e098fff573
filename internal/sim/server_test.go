package sim_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/sim"
)

func hello(extra fields) fields {
	body := fields{"model": sim.DefaultModel, "messages": []fields{user("Hello")}}
	maps.Copy(body, extra)
	return body
}

func TestStreamsSayWhatWholeRepliesSay(t *testing.T) {
	chat := map[string]string{
		"delta.content":                         "message.content",
		"delta.reasoning":                       "message.reasoning",
		"delta.tool_calls.0.function.name":      "message.tool_calls.0.function.name",
		"delta.tool_calls.0.function.arguments": "message.tool_calls.0.function.arguments",
		"finish_reason":                         "finish_reason",
	}
	text := map[string]string{"text": "text", "finish_reason": "finish_reason"}
	for name, tc := range map[string]struct {
		path    string
		body    fields
		same    map[string]string
		choices int
	}{
		"chat":        {chatPath, hello(fields{"n": 3}), chat, 3},
		"tool call":   {chatPath, hello(fields{"tools": weatherTools, "tool_choice": "required"}), chat, 1},
		"stop string": {chatPath, hello(fields{"stop": "e "}), chat, 1},
		"prompt list": {textPath, fields{"prompt": []string{"one", "one two"}, "n": 2}, text, 4},
		"id lists":    {textPath, fields{"prompt": [][]int{{10, 11}, {12}}}, text, 2},
	} {
		t.Run(name, func(t *testing.T) {
			whole := start(t, sim.Config{Instant: true, Reasoning: true}).ok(tc.path, tc.body)
			equal(t, "choices", number(t, whole, "choices.#"), tc.choices)
			tc.body["stream"], tc.body["stream_options"] = true, fields{"include_usage": true}
			all := events(t, start(t, sim.Config{Instant: true, Reasoning: true}).do(tc.path, tc.body).body)
			last := all[len(all)-1]
			equal(t, "choices beside usage", last.Get("choices").Raw, "[]")
			counts := "usage.[prompt_tokens,completion_tokens,total_tokens,prompt_tokens_details.cached_tokens]"
			if tc.choices > 1 { // the two report the hits of different choices
				counts = "usage.[prompt_tokens,completion_tokens,total_tokens]"
			}
			equal(t, "usage", last.Get(counts).Raw, whole.Get(counts).Raw)
			for i, choice := range whole.Get("choices").Array() {
				for streamed, at := range tc.same {
					var got strings.Builder
					for _, e := range all {
						got.WriteString(e.Get(fmt.Sprintf("choices.#(index==%d).%s", i, streamed)).Str)
					}
					equal(t, streamed, got.String(), choice.Get(at).Str)
				}
			}
		})
	}
}

func TestUsageInStreamsIsOptional(t *testing.T) {
	c := start(t, sim.Config{Instant: true})
	plain := c.do(chatPath, hello(fields{"stream": true, "max_tokens": 3}))
	equal(t, "usage without asking", strings.Contains(plain.body, "usage"), false)
	all := events(t, plain.body)
	equal(t, "events", len(all), 4)
	equal(t, "first delta", all[0].Get("choices.0.delta").Raw, `{"role":"assistant","content":""}`)

	options := fields{"include_usage": true, "continuous_usage_stats": true}
	for i, e := range events(t, c.do(chatPath, hello(fields{"stream": true, "max_tokens": 3, "stream_options": options})).body) {
		equal(t, "running count", number(t, e, "usage.completion_tokens"), min(i, 3))
	}
}

func TestReplyLength(t *testing.T) {
	c := start(t, sim.Config{Instant: true, MaxModelLen: 500})
	first := c.ok(chatPath, hello(nil))
	natural, prompt := number(t, first, "usage.completion_tokens"), number(t, first, "usage.prompt_tokens")
	text := first.Get("choices.0.message.content").Str
	equal(t, "words and the end token", len(strings.Fields(text))+1, natural)
	equal(t, "tens of tokens", natural > 20 && natural < 100, true)
	other := c.ok(chatPath, fields{"messages": []fields{user("Goodbye")}})
	equal(t, "same reply to another prompt", other.Get("choices.0.message.content").Str == text, false)

	for _, tc := range []struct {
		extra  fields
		tokens int
		finish string
	}{
		{fields{"max_tokens": 200}, natural, "stop"},
		{fields{"max_tokens": natural}, natural, "stop"},
		{fields{"max_tokens": 5}, 5, "length"},
		{fields{"max_tokens": 5, "max_completion_tokens": 7}, 7, "length"},
		{fields{"max_tokens": 200, "ignore_eos": true}, 200, "length"},
		{fields{"ignore_eos": true}, 500 - prompt, "length"},
		{fields{"min_tokens": 150}, 151, "stop"},
		{fields{"min_tokens": 150, "max_tokens": 150}, 150, "length"},
		{fields{"ignore_eos": true, "stop": []string{" "}}, 2, "stop"},
		{fields{"ignore_eos": true, "stop": " ", "min_tokens": 4}, 5, "stop"},
	} {
		got := c.ok(chatPath, hello(tc.extra))
		equal(t, encode(tc.extra), number(t, got, "usage.completion_tokens"), tc.tokens)
		equal(t, encode(tc.extra), got.Get("choices.0.finish_reason").Str, tc.finish)
	}
	stopped := c.ok(chatPath, hello(fields{"stop": text[2:12]}))
	equal(t, "text before a stop string", stopped.Get("choices.0.message.content").Str, text[:2])
	equal(t, "default for completions", number(t, c.ok(textPath, fields{"prompt": "a", "max_completion_tokens": 3}), "usage.completion_tokens"), 16)
}

func TestToolChoice(t *testing.T) {
	c := start(t, sim.Config{Instant: true})
	calls := func(extra fields, finish string) (n int) {
		for i := range 20 {
			body := fields{"messages": []fields{user(fmt.Sprint(i))}, "tools": weatherTools, "max_tokens": 100}
			maps.Copy(body, extra)
			choice := c.ok(chatPath, body).Get("choices.0")
			if call := choice.Get("message.tool_calls.0.function"); call.Exists() {
				n++
				equal(t, "name", call.Get("name").Str, "get_weather")
				equal(t, "has a city", gjson.Get(call.Get("arguments").Str, "city").Str != "", true)
				equal(t, "finish reason", choice.Get("finish_reason").Str, finish)
			}
		}
		return n
	}
	equal(t, "required", calls(fields{"tool_choice": "required"}, "tool_calls"), 20)
	equal(t, "required with ignore_eos", calls(fields{"tool_choice": "required", "ignore_eos": true}, "length"), 20)
	equal(t, "named", calls(fields{"tool_choice": fields{"type": "function", "function": fields{"name": "get_weather"}}}, "stop"), 20)
	equal(t, "none", calls(fields{"tool_choice": "none"}, ""), 0)
	equal(t, "auto with ignore_eos", calls(fields{"ignore_eos": true}, ""), 0)
	if n := calls(nil, "tool_calls"); n == 0 || n == 20 {
		t.Errorf("auto called a tool %d times in 20, want some", n)
	}
}

func TestReasoningIsASetting(t *testing.T) {
	for _, on := range []bool{false, true} {
		got := start(t, sim.Config{Instant: true, Reasoning: on}).ok(chatPath, hello(nil))
		message := got.Get("choices.0.message")
		equal(t, "reasoning tokens", int(got.Get("usage.completion_tokens_details.reasoning_tokens").Int()), len(strings.Fields(message.Get("reasoning").Str)))
		equal(t, "has reasoning", message.Get("reasoning").Str != "", on)
		equal(t, "has content", message.Get("content").Str != "", true)
	}
}

func TestRefusals(t *testing.T) {
	c := start(t, sim.Config{Instant: true, MaxModelLen: 100})
	brokenCall := fields{"role": "assistant", "tool_calls": []fields{{"function": fields{"name": "f", "arguments": "{"}}}}
	for _, tc := range []struct {
		path    string
		body    any
		status  int
		message string
	}{
		{chatPath, hello(fields{"model": "other"}), 404, "does not exist"},
		{chatPath, `{"messages":`, 400, "JSON"},
		{chatPath, `null`, 400, "JSON"},
		{chatPath, `{}`, 400, "messages"},
		{chatPath, `{"messages":[1]}`, 400, "role"},
		{chatPath, `{"messages":[{"role":"user","content":1}]}`, 400, "content"},
		{chatPath, `{"messages":[{"role":"user","content":[{"type":"odd"}]}]}`, 400, "part"},
		{chatPath, fields{"messages": []fields{brokenCall}}, 400, "arguments"},
		{chatPath, hello(fields{"max_tokens": "many"}), 400, "max_tokens"},
		{chatPath, hello(fields{"max_tokens": 0}), 400, "max_tokens"},
		{chatPath, hello(fields{"max_tokens": 1<<63 - 1}), 400, "maximum context length"},
		{chatPath, hello(fields{"max_tokens": 5, "min_tokens": 6}), 400, "min_tokens"},
		{chatPath, hello(fields{"n": 0}), 400, "n must"},
		{chatPath, hello(fields{"n": 2, "temperature": 0}), 400, "n must"},
		{chatPath, hello(fields{"temperature": -1}), 400, "temperature"},
		{chatPath, hello(fields{"top_p": 0}), 400, "top_p"},
		{chatPath, hello(fields{"stop": ""}), 400, "stop"},
		{chatPath, hello(fields{"tools": []fields{}}), 400, "tools"},
		{chatPath, hello(fields{"tool_choice": "required"}), 400, "tool_choice"},
		{chatPath, hello(fields{"stream_options": fields{"include_usage": true}}), 400, "stream_options"},
		{chatPath, hello(fields{"cache_salt": "a/b"}), 400, "cache_salt"},
		{chatPath, fields{"messages": []fields{user(strings.Repeat(" a", 100))}, "stream": true}, 400, "maximum context length"},
		{textPath, fields{"prompt": ids(100, 90), "max_tokens": 11}, 400, "maximum context length"},
		{textPath, fields{"prompt": ""}, 400, "prompt"},
		{textPath, fields{"prompt": []int{-1}}, 400, "vocabulary"},
	} {
		got := c.do(tc.path, tc.body)
		e := gjson.Get(got.body, "error")
		if got.status != tc.status || int(e.Get("code").Int()) != tc.status || !strings.Contains(e.Get("message").Str, tc.message) {
			t.Errorf("%s: got %d %s, want %d about %q", encode(tc.body), got.status, got.body, tc.status, tc.message)
		}
	}
	c.ok(textPath, fields{"prompt": ids(100, 90), "max_tokens": 10})
	equal(t, "unknown route", c.do("/v1/images/generations", "{}").status, 404)
	equal(t, "wrong method", c.do(chatPath, nil).status, 405)
}

func TestAPIKeyGuardsOnlyV1(t *testing.T) {
	c := start(t, sim.Config{Instant: true, APIKey: "right"})
	c.ok(chatPath, hello(nil))
	c.key = "wrong"
	equal(t, "chat", c.do(chatPath, hello(nil)).status, 401)
	equal(t, "models", c.do("/v1/models", nil).status, 401)
	equal(t, "health", c.do("/health", nil).status, 200)
}

func TestServerDescribesItself(t *testing.T) {
	c := start(t, sim.Config{Model: "mine", MaxModelLen: 999, BlockSize: 32})
	equal(t, "model", c.ok("/v1/models", nil).Get("data.0.[id,owned_by,max_model_len]").Raw, `["mine","vllm",999]`)
	equal(t, "version says simulated", strings.Contains(c.ok("/version", nil).Get("version").Str, "simulated"), true)
	equal(t, "block size in metrics", strings.Contains(c.do("/metrics", nil).body, `vllm:cache_config_info{block_size="32"`), true)
}

func TestImitations(t *testing.T) {
	lenient := start(t, sim.Config{Instant: true, NoCacheDetails: true})
	strict := start(t, sim.Config{Instant: true, RejectUnknown: true})
	for name, value := range (fields{"cache_salt": "a", "ignore_eos": false, "min_tokens": 1, "invented": 1}) {
		lenient.ok(chatPath, hello(fields{name: value, "max_tokens": 2}))
		equal(t, name+" with RejectUnknown", strict.do(chatPath, hello(fields{name: value})).status, 400)
	}
	strict.ok(chatPath, hello(fields{"max_completion_tokens": 2, "temperature": 0, "user": "a"}))

	for _, extra := range []fields{nil, {"stream": true, "stream_options": fields{"include_usage": true}}} {
		body := lenient.do(chatPath, hello(extra)).body
		equal(t, "usage with NoCacheDetails", strings.Contains(body, "total_tokens"), true)
		equal(t, "cache details with NoCacheDetails", strings.Contains(body, "cached_tokens"), false)
	}
}
