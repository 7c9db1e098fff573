package fidelity

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/sanitize"
)

// caller streams every other request that can be streamed.
type caller struct {
	writer
	t        *testing.T
	url      string
	compress bool
	sent     int
}

// call returns the reply, or a stream's last event.
func (c *caller) call(path string, body object) gjson.Result {
	c.t.Helper()
	if body["model"] == nil {
		body["model"] = sim.DefaultModel
	}
	if c.sent++; c.sent%2 == 0 && slices.Contains([]string{chatPath, "/v1/completions", responsesPath, messagesPath}, path) {
		body["stream"] = true
		if c.compress && path == chatPath { // the proxy never changes a compressed body, so it cannot ask
			body["stream_options"] = object{"include_usage": true}
		}
	}
	header, payload := http.Header{"Content-Type": {"application/json"}}, bytes.NewBuffer(must(json.Marshal(body)))
	if c.compress {
		plain := payload.Bytes()
		payload = new(bytes.Buffer)
		zipper := gzip.NewWriter(payload)
		must(zipper.Write(plain))
		zipper.Close()
		header.Set("Content-Encoding", "gzip")
	}
	request := must(http.NewRequest(http.MethodPost, c.url+path, payload))
	request.Header = header
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	reply := string(must(io.ReadAll(response.Body)))
	if response.StatusCode != http.StatusOK {
		c.t.Fatalf("HTTP %d: %s", response.StatusCode, reply)
	}
	if at := strings.LastIndex(reply, "data: {"); at >= 0 {
		reply = reply[at+len("data: "):]
	}
	if last := gjson.Parse(reply); last.Get("response").Exists() {
		return last.Get("response")
	}
	return gjson.Parse(reply)
}

func (c *caller) question() string { return c.english(c.between(40, 160)) }

// opening is long enough that a pseudonym in place of the address changes the count by under 2%.
func (c *caller) opening() string { return c.english(700) + " Write to " + address }

func (c *caller) some(n int) (texts []string) {
	for range n {
		texts = append(texts, c.question())
	}
	return texts
}

// flatTools writes tools as the Responses and Messages APIs do.
func (c *caller) flatTools(schemaField string) (tools []object) {
	for _, tool := range c.tools(4) {
		f := tool["function"].(object)
		flat := object{"name": f["name"], "description": f["description"], schemaField: f["parameters"]}
		if schemaField == "parameters" {
			flat["type"] = "function"
		}
		tools = append(tools, flat)
	}
	return tools
}

func (c *caller) picture(width, height int, kind string) (encoded string) {
	m := image.NewGray(image.Rect(0, 0, width, height))
	for i := range 64 {
		m.Pix[i] = byte(c.Uint32())
	}
	var file bytes.Buffer
	if kind == "png" {
		must(0, png.Encode(&file, m))
	} else {
		must(0, jpeg.Encode(&file, m, nil))
	}
	return base64.StdEncoding.EncodeToString(file.Bytes())
}

func recordCalls(t *testing.T, mode, upstream string, workload func(*caller)) string {
	dir := t.TempDir()
	proxy := must(capture.New(capture.Config{
		Upstream: upstream, Out: dir, Mode: mode, Encodings: []format.Encoding{format.JSONL},
		Key: must(sanitize.ParseKey(strings.Repeat("k", 32))), Logger: slog.New(slog.DiscardHandler),
	}))
	front := httptest.NewServer(proxy)
	defer func() {
		front.Close()
		if err := proxy.Close(); err != nil {
			t.Error(err)
		}
	}()
	workload(&caller{writer: writer{rand.New(rand.NewPCG(3, 4))}, t: t, url: front.URL})
	return dir
}

var ticket = object{"type": "object", "required": []string{"urgency"}, "properties": object{
	"urgency": object{"enum": []string{"today", "someday"}}, "note": object{"type": "string", "maxLength": 20}}}

func responsesAgent(c *caller) {
	instructions, tools := c.opening(), c.flatTools("parameters")
	for range 3 {
		input := []object{user([]object{{"type": "input_text", "text": c.question()}})}
		for turn := range 3 {
			c.call(responsesPath, object{"instructions": instructions, "input": input, "tools": tools, "max_output_tokens": c.between(2, 9), "store": false})
			id := fmt.Sprint("call_", turn)
			input = append(input,
				object{"type": "reasoning", "summary": []object{}, "content": []object{{"type": "reasoning_text", "text": c.question()}}},
				object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": c.question()}}},
				object{"type": "function_call", "call_id": id, "name": tools[turn]["name"], "arguments": `{"order_id":"late"}`},
				object{"type": "function_call_output", "call_id": id, "output": c.json(100)})
		}
	}
}

func responsesChain(c *caller) {
	instructions := c.opening()
	previous := make([]any, 3)
	for turn := range 4 {
		for i := range previous {
			body := object{"input": c.question(), "previous_response_id": previous[i]}
			if i > 0 || turn == 0 { // instructions do not carry over
				body["instructions"] = instructions
			}
			previous[i] = c.call(responsesPath, body).Get("id").Str
		}
	}
}

// responsesToolChain answers calls by id, on a server that drops them and system items from the history.
func responsesToolChain(c *caller) {
	tools := c.flatTools("parameters")
	for range 2 {
		reply := c.call(responsesPath, object{"input": []object{system(c.opening()), user(c.opening())}, "tools": tools, "tool_choice": "required"})
		for _, choice := range []string{"required", "none"} {
			result := object{"type": "function_call_output", "call_id": reply.Get("output.#.call_id|0").Str, "output": c.json(200)}
			reply = c.call(responsesPath, object{"input": []object{result}, "tools": tools, "tool_choice": choice, "previous_response_id": reply.Get("id").Str})
		}
		for range 2 { // a branch
			c.call(responsesPath, object{"input": c.question(), "previous_response_id": reply.Get("id").Str})
		}
	}
}

func messagesAgent(c *caller) {
	policy, tools := c.opening(), c.flatTools("input_schema")
	text := func(s string) object { return object{"type": "text", "text": s} }
	for range 3 {
		messages := []object{user(c.question())}
		for turn := range 3 {
			billing := text(fmt.Sprintf("x-anthropic-billing-header: cch=%05x;", c.IntN(1<<20)))
			c.call(messagesPath, object{"system": []object{billing, text(policy)}, "messages": messages, "tools": tools,
				"tool_choice": object{"type": "auto"}, "max_tokens": c.between(2, 9)})
			id := fmt.Sprint("toolu_", turn)
			messages = append(messages,
				assistant([]object{{"type": "thinking", "thinking": c.question(), "signature": "c2ln"}, text(c.question()),
					{"type": "tool_use", "id": id, "name": tools[turn]["name"], "input": object{"order_id": "late"}}}),
				user([]object{{"type": "tool_result", "tool_use_id": id, "content": []any{c.json(100), []object{text(c.json(100))}}[turn%2]}}))
		}
	}
}

func scoring(c *caller) {
	for i, path := range []string{"/rerank", "/v1/rerank", "/v2/rerank"} {
		c.call(path, object{"query": c.question(), "documents": append(c.some(1+3*i), c.opening()), "top_n": 2})
	}
	c.call("/score", object{"text_1": c.question(), "text_2": c.question()})
	c.call("/v1/score", object{"queries": c.question(), "documents": c.some(5)})
	c.call("/v1/score", object{"queries": c.some(3), "items": c.some(3)})
	c.call("/score", object{"data_1": c.some(1), "data_2": c.some(2)})
}

func pictures(c *caller) {
	cat, twin, wide := c.picture(336, 280, "png"), c.picture(336, 280, "png"), c.picture(640, 200, "jpeg")
	for _, p := range [][2]string{{"png", cat}, {"png", twin}, {"jpeg", wide}, {"png", cat}} {
		url := "data:image/" + p[0] + ";base64," + p[1]
		c.call(chatPath, object{"max_tokens": 2, "messages": []object{user([]object{
			{"type": "image_url", "image_url": object{"url": url}}, {"type": "text", "text": c.question()}})}})
		c.call(responsesPath, object{"max_output_tokens": 2, "input": []object{system("Look."), user([]object{
			{"type": "input_image", "image_url": url, "detail": "auto"}, {"type": "input_text", "text": c.question()}})}})
		c.call(messagesPath, object{"max_tokens": 2, "system": "See.", "messages": []object{user([]object{
			{"type": "image", "source": object{"type": "base64", "media_type": "image/" + p[0], "data": p[1]}}, {"type": "text", "text": c.question()}})}})
	}
}

var apiWorkloads = []struct {
	name string
	cfg  sim.Config
	send func(*caller)
}{
	{name: "responses with tools", send: responsesAgent},
	{name: "responses chained by id", send: responsesChain},
	{name: "responses chained by id with reasoning", cfg: sim.Config{Reasoning: true}, send: responsesChain},
	{name: "responses chained by id with calls", send: responsesToolChain},
	{name: "messages with reasoning", cfg: sim.Config{Reasoning: true}, send: messagesAgent},
	{name: "messages without cache details", cfg: sim.Config{NoCacheDetails: true}, send: messagesAgent},
	{name: "screenshots in tool results", send: func(c *caller) {
		messages := []object{user(c.opening())}
		for range 3 {
			shot := object{"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": c.picture(320, 200, "png")}}
			messages = append(messages, assistant([]object{{"type": "tool_use", "id": "t", "name": "screenshot", "input": object{}}}),
				user([]object{{"type": "tool_result", "tool_use_id": "t", "content": []object{{"type": "text", "text": c.question()}, shot}}}))
			c.call(messagesPath, object{"messages": messages, "max_tokens": 2})
		}
	}},
	{name: "documents that recur", send: func(c *caller) {
		documents := append(c.some(5), c.chinese(90), c.json(90), c.base64(60))
		for range 6 {
			c.Shuffle(len(documents), func(i, j int) { documents[i], documents[j] = documents[j], documents[i] })
			c.call("/v1/rerank", object{"query": c.english(12), "documents": documents[:5]})
			c.call("/v1/embeddings", object{"input": documents[4:]})
		}
	}},
	{name: "truncated inputs", cfg: sim.Config{MaxModelLen: 256}, send: func(c *caller) {
		c.call("/v1/embeddings", object{"input": []string{c.english(900), c.question()}, "truncate_prompt_tokens": -1})
		c.call("/v1/embeddings", object{"input": c.some(9)})
		c.call("/v1/rerank", object{"query": c.english(12), "documents": []string{c.english(900), c.question()}, "truncate_prompt_tokens": 200})
	}},
	{name: "messages with tools", send: messagesAgent},
	{name: "cross-encoder", send: scoring},
	{name: "bi-encoder", cfg: sim.Config{BiEncoder: true}, send: scoring},
	{name: "images", send: pictures},
	{name: "embeddings", send: func(c *caller) {
		for _, input := range []any{c.opening(), c.some(6), c.chinese(80), c.Perm(50), [][]int{c.Perm(9), c.Perm(30)}, []string{"red", "blue"}} {
			c.call("/v1/embeddings", object{"input": input, "encoding_format": "base64"})
		}
	}},
	{name: "several choices and prompts", send: func(c *caller) {
		shared := c.Perm(200)
		for _, prompt := range []any{c.opening(), c.some(3), c.some(2), shared, append(shared, 7, 8), [][]int{c.Perm(40), c.Perm(90)}} {
			c.call("/v1/completions", object{"prompt": prompt, "n": 2, "max_tokens": 5})
			c.call(chatPath, object{"messages": []object{user(c.question())}, "n": 3, "max_tokens": 4})
			c.sent++
		}
	}},
	{name: "structured output", send: func(c *caller) {
		policy := c.opening()
		schema := object{"type": "json_schema", "name": "ticket", "schema": ticket}
		c.call(chatPath, object{"messages": []object{system(policy), user(c.question())}, "max_tokens": 4,
			"response_format": object{"type": "json_schema", "json_schema": object{"name": "ticket", "schema": ticket}}})
		c.call(responsesPath, object{"instructions": policy, "input": c.question(), "max_output_tokens": 4, "text": object{"format": schema}})
		c.call(messagesPath, object{"system": policy, "messages": []object{user(c.question())}, "max_tokens": 4,
			"output_config": object{"format": object{"type": "json_schema", "schema": ticket}}})
	}},
	{name: "adapter and gzip", send: func(c *caller) {
		c.compress = true
		policy := c.opening()
		for _, model := range []string{sim.DefaultModel, adapter, adapter} {
			c.call(chatPath, object{"model": model, "messages": []object{system(policy), user(c.question())}, "max_tokens": 3})
			c.call(responsesPath, object{"model": model, "instructions": policy, "input": c.question(), "max_output_tokens": 3})
			c.call(messagesPath, object{"model": model, "system": policy, "messages": []object{user(c.question())}, "max_tokens": 3})
		}
	}},
}
