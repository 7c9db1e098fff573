package sim_test

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"maps"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/sim"
)

func TestDialectsRenderTheSamePrompt(t *testing.T) {
	c := start(t, sim.Config{Instant: true, BlockSize: 1})
	const head, schema = `{"model":"tokentape-sim","max_tokens":1,"max_output_tokens":1,`, `{"type":"object"}`
	want := number(t, c.ok(chatPath, head+`"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Hi"},
		{"role":"assistant","reasoning":"Hm","content":"Wait","tool_calls":[{"function":{"name":"f","arguments":"{\"a\":1}"}}]},
		{"role":"tool","content":"Sunny"}],"tools":[{"type":"function","function":{"name":"f","parameters":`+schema+`}}]}`), "usage.prompt_tokens")

	response := c.ok(responsesPath, head+`"instructions":"Be brief.","input":[{"role":"user","content":[{"type":"input_text","text":"Hi"}]},
		{"type":"reasoning","summary":[],"content":[{"type":"reasoning_text","text":"Hm"}]},{"role":"assistant","content":"Wait"},
		{"type":"function_call","call_id":"c","name":"f","arguments":"{\"a\":1}"},{"type":"function_call_output","call_id":"c","output":"Sunny"}],
		"tools":[{"type":"function","name":"f","parameters":`+schema+`}]}`)
	equal(t, "Responses prompt", number(t, response, "usage.input_tokens"), want)
	equal(t, "Responses hit", number(t, response, "usage.input_tokens_details.cached_tokens"), want-1)

	message := c.ok(messagesPath, head+`"system":[{"type":"text","text":"x-anthropic-billing-header: 1"},{"type":"text","text":"Be brief."}],
		"messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":[{"type":"thinking","thinking":"Hm"},{"type":"text","text":"Wait"},
		{"type":"tool_use","id":"c","name":"f","input":{"a":1}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"Sunny"}]}],
		"tools":[{"name":"f","input_schema":`+schema+`}]}`)
	equal(t, "Messages hit", number(t, message, "usage.cache_read_input_tokens"), want-1)
	equal(t, "Messages rest", number(t, message, "usage.input_tokens")+number(t, message, "usage.cache_creation_input_tokens"), 1)
}

func TestPreviousResponseBringsHistoryButNotInstructions(t *testing.T) {
	c := start(t, sim.Config{Instant: true})
	first := c.ok(responsesPath, fields{"instructions": "Be very brief.", "input": "Hi"})
	next := fields{"input": "More", "previous_response_id": first.Get("id").Str, "store": false}
	second := c.ok(responsesPath, next)
	whole := fields{"messages": []fields{user("Hi"), {"role": "assistant", "content": first.Get("output.0.content.0.text").Str}, user("More")}}
	equal(t, "prompt", number(t, second, "usage.input_tokens"), number(t, c.ok("/tokenize", whole), "count"))

	next["previous_response_id"] = second.Get("id").Str
	equal(t, "after store: false", c.do(responsesPath, next).status, 404)
	c = start(t, sim.Config{Instant: true, NoStore: true})
	next["previous_response_id"] = c.ok(responsesPath, fields{"input": "Hi"}).Get("id").Str
	equal(t, "without a store", c.do(responsesPath, next).status, 404)
}

func TestOnlyResponsesCanForceALength(t *testing.T) {
	c := start(t, sim.Config{Instant: true})
	body := fields{"model": sim.DefaultModel, "input": "Hi", "messages": []fields{user("Hi")},
		"max_tokens": 200, "max_output_tokens": 200, "min_tokens": 200, "ignore_eos": true}
	equal(t, "Responses", number(t, c.ok(responsesPath, body), "usage.output_tokens"), 200)
	equal(t, "Messages", c.ok(messagesPath, body).Get("stop_reason").Str, "end_turn")
}

func TestNamedStreamsCarryTheWholeReply(t *testing.T) {
	c := start(t, sim.Config{Instant: true, Reasoning: true})
	body := fields{"model": sim.DefaultModel, "input": "Hi", "messages": []fields{user("Hi")}, "max_tokens": 200}
	whole := c.ok(chatPath, body).Get("choices.0.message")
	body["stream"] = true
	for path, deltas := range map[string][]string{responsesPath: {"delta"}, messagesPath: {"delta.thinking", "delta.text"}} {
		var text strings.Builder
		for _, e := range namedEvents(t, c.do(path, body).body) {
			for _, delta := range deltas {
				text.WriteString(e.Get(delta).Str)
			}
		}
		equal(t, path, text.String(), whole.Get("reasoning").Str+whole.Get("content").Str)
	}
}

func TestPoolingCountsTokensAsRecorded(t *testing.T) {
	documents := []string{"the boat is red", "a green tree"}
	body := fields{"input": documents, "query": "red boat", "queries": "red boat", "documents": documents}
	c := start(t, sim.Config{Instant: true, BiEncoder: true})
	for name, path := range map[string]string{"embeddings_base64": embeddingsPath, "rerank": "/v2/rerank", "score": "/score"} {
		equal(t, name, number(t, c.ok(path, body), "usage.prompt_tokens"), number(t, gjson.Parse(recorded(t, name).body), "usage.prompt_tokens"))
	}
	c = start(t, sim.Config{Instant: true, MaxModelLen: 10})
	equal(t, "cross-encoder", number(t, c.ok(rerankPath, body), "usage.prompt_tokens"), (2+4+3)+(2+3+3))
	equal(t, "token ids", number(t, c.ok(embeddingsPath, fields{"input": ids(9, 3)}), "usage.prompt_tokens"), 3)
	long := fields{"input": ids(9, 11)}
	equal(t, "too long", c.do(embeddingsPath, long).status, 400)
	long["truncate_prompt_tokens"] = -1
	equal(t, "truncated", number(t, c.ok(embeddingsPath, long), "usage.prompt_tokens"), 10)
	equal(t, "two queries, one document", c.do(scorePath, fields{"text_1": documents, "text_2": "red"}).status, 400)
}

func TestImages(t *testing.T) {
	c := start(t, sim.Config{Instant: true})
	show := func(url string) fields {
		return fields{"max_tokens": 1, "messages": []fields{{"role": "user", "content": []fields{{"type": "image_url", "image_url": fields{"url": url}}}}}}
	}
	picture := func(width, height int, corner byte) fields {
		var file bytes.Buffer
		m := image.NewGray(image.Rect(0, 0, width, height))
		m.Pix[0] = corner
		if err := png.Encode(&file, m); err != nil {
			t.Fatal(err)
		}
		return show("data:image/png;base64," + base64.StdEncoding.EncodeToString(file.Bytes()))
	}
	bare := number(t, c.ok("/tokenize", fields{"messages": []fields{user("")}}), "count")
	equal(t, "tokens", number(t, c.ok(chatPath, picture(280, 281, 0)), "usage.prompt_tokens"), bare+10*11)
	const cached = "usage.prompt_tokens_details.cached_tokens"
	equal(t, "the same image hits", number(t, c.ok(chatPath, picture(280, 281, 0)), cached) >= 110, true)
	equal(t, "another image misses", number(t, c.ok(chatPath, picture(280, 281, 1)), cached) <= bare, true)
	equal(t, "remote", c.do(chatPath, show(c.http.URL+"/cat.png")).status, 400)
	equal(t, "not an image", c.do(chatPath, show("data:image/png;base64,AAAA")).status, 400)
}

func TestAdaptersShareNoCache(t *testing.T) {
	c := start(t, sim.Config{Instant: true, Adapters: []string{"legal"}})
	equal(t, "parent", c.ok("/v1/models", nil).Get(`data.#(id=="legal").parent`).Str, sim.DefaultModel)
	base := fields{"prompt": ids(9, 40), "max_tokens": 1}
	adapted := maps.Clone(base)
	adapted["model"] = "legal"
	for i, body := range []fields{base, adapted, adapted} {
		equal(t, "cached", number(t, c.ok(textPath, body), "usage.prompt_tokens_details.cached_tokens"), []int{0, 0, 32}[i])
	}
}

func TestSeveralChoicesReportTheHitsOfOne(t *testing.T) {
	c := start(t, sim.Config{Instant: true})
	equal(t, "the second choice hits on the first",
		number(t, c.ok(textPath, fields{"prompt": ids(9, 40), "n": 2}), "usage.prompt_tokens_details.cached_tokens"), 32)
	equal(t, "known prompt first", c.cached([][]int{ids(9, 40), ids(100, 40)}), 0)
	equal(t, "known prompt last", c.cached([][]int{ids(200, 40), ids(9, 40)}), 32)
}
