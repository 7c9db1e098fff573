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
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/sanitize"
)

const (
	responsesPath = "/v1/responses"
	messagesPath  = "/v1/messages"
	adapter       = "legal-lora"
	address       = "jane.doe@example.com" // which only a raw trace may hold
)

var modes = []string{"shape", "redact", "raw"}

// gateway is a simulator behind something that decompresses requests, which vLLM does not.
type gateway struct {
	url  string
	mu   sync.Mutex
	seen []sim.Request // without replay's probes
}

func newGateway(t *testing.T, cfg sim.Config) *gateway {
	g := &gateway{}
	cfg.Instant, cfg.Adapters = true, []string{adapter}
	cfg.Observe = func(r sim.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if phase := r.Header.Get("X-Tokentape-Phase"); phase == "" || phase == "measure" {
			g.seen = append(g.seen, r)
		}
	}
	simulator := sim.New(cfg)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Content-Encoding") == "gzip" {
			r.Body = must(gzip.NewReader(r.Body))
		}
		simulator.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { front.Close(); simulator.Close() })
	g.url = front.URL
	return g
}

func (g *gateway) requests() []sim.Request {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.seen)
}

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

var inlineImage = regexp.MustCompile(`(?:;base64,|"data": ?")([A-Za-z0-9+/=]+)`)

// outline is what a replay must keep of each request, apart from its tokens.
func outline(requests []sim.Request) (lines []string) {
	var images []string
	for _, r := range requests {
		body := gjson.ParseBytes(r.Body)
		schema := body.Get("[response_format.json_schema.schema,text.format.schema,output_config.format.schema].0")
		line := fmt.Sprintf("%s %s: %d tools, %d properties, %d output tokens", path.Base(r.Path), body.Get("model"),
			body.Get("tools.#").Int(), len(schema.Get("properties").Map()), r.OutputTokens)
		for _, match := range inlineImage.FindAllStringSubmatch(body.Raw, -1) {
			images = append(images, match[1])
			size, _, err := image.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(match[1])))
			line += fmt.Sprintf(", image %d of %dx%d (%v)", slices.Index(images, match[1]), size.Width, size.Height, err)
		}
		lines = append(lines, line)
	}
	return lines
}

func compareRequests(t *testing.T, before, after []sim.Request) {
	t.Helper()
	want, got := outline(before), outline(after)
	if len(got) != len(want) {
		t.Fatalf("%d of %d requests were replayed", len(got), len(want))
	}
	c := comparison{requests: len(want)}
	var prompt, cached [2]float64
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("request %d is %s\nwant %s", i, got[i], want[i])
		}
		// With under 20 requests, the 95th percentile is the worst.
		off := 100 * math.Abs(float64(after[i].PromptTokens)/float64(before[i].PromptTokens)-1)
		if c.promptP95 = max(c.promptP95, off); off > 2 {
			t.Logf("request %d to %s has %d prompt tokens, and had %d", i, after[i].Path, after[i].PromptTokens, before[i].PromptTokens)
		}
		for j, r := range []sim.Request{before[i], after[i]} {
			prompt[j], cached[j] = prompt[j]+float64(r.PromptTokens), cached[j]+float64(r.CachedTokens)
		}
	}
	c.recordedShare, c.replayedShare = 100*cached[0]/prompt[0], 100*cached[1]/prompt[1]
	c.check(t, 2, 3)
}

func replayAll(t *testing.T, cfg replay.Config) {
	t.Helper()
	result, err := replay.Run(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	for _, reason := range result.InvalidReasons {
		if !strings.Contains(reason, "fell behind") { // a busy machine can cause that
			t.Errorf("the run is invalid: %s", reason)
		}
	}
	if s := result.Summary; s.Failed+s.Skipped > 0 {
		t.Errorf("%d requests failed and %d were skipped", s.Failed, s.Skipped)
	}
}

func TestEveryAPIReplaysInEveryMode(t *testing.T) {
	for _, w := range apiWorkloads {
		for _, mode := range modes {
			t.Run(w.name+"/"+mode, func(t *testing.T) {
				t.Parallel()
				upstream, target := newGateway(t, w.cfg), newGateway(t, w.cfg)
				dir := recordCalls(t, mode, upstream.url, w.send)
				before, records := upstream.requests(), open(t, dir)
				if records.Len() != len(before) {
					t.Fatalf("the trace has %d of %d requests", records.Len(), len(before))
				}
				for i, seen := range before {
					r := must(records.At(i))
					if r.Outcome != "ok" || r.BodyState != "complete" || r.PromptTokens == nil || *r.PromptTokens != seen.PromptTokens {
						t.Errorf("record %d is %s and %s, with %s of %d prompt tokens", i, r.Outcome, r.BodyState, must(json.Marshal(r.PromptTokens)), seen.PromptTokens)
					}
					kept := string(r.Body) + string(r.Reply)
					if want := mode == "raw" && bytes.Contains(seen.Body, []byte(address)); strings.Contains(kept, address) != want {
						t.Errorf("record %d holds the address: %t, want %t", i, !want, want)
					}
					if match := inlineImage.FindSubmatch(seen.Body); match != nil && mode != "raw" && strings.Contains(kept, string(match[1])) {
						t.Errorf("record %d holds its image", i)
					}
					if word := regexp.MustCompile(`customer|refund|urgency|someday`).FindString(kept); mode == "shape" && word != "" {
						t.Errorf("record %d holds the word %q", i, word)
					}
				}

				replayAll(t, replay.Config{Traces: []string{dir}, Target: target.url, Concurrency: 1})
				compareRequests(t, before, target.requests())
			})
		}
	}
}

func TestEveryAPICanBeWarmedUpAndPrimed(t *testing.T) {
	for _, w := range apiWorkloads {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			upstream := newGateway(t, w.cfg)
			dir := recordCalls(t, "shape", upstream.url, w.send)
			for _, cfg := range []replay.Config{{Cache: "warm", Warmup: 2}, {Cache: "hot"}, {Users: 2, SessionMode: "unique"}} {
				cfg.Traces, cfg.Target, cfg.Concurrency = []string{dir}, newGateway(t, w.cfg).url, 2
				replayAll(t, cfg)
			}
		})
	}
}

func TestChainsReplayOnAServerWithoutAStore(t *testing.T) {
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			upstream, target := newGateway(t, sim.Config{}), newGateway(t, sim.Config{NoStore: true})
			dir := recordCalls(t, mode, upstream.url, responsesChain)
			replayAll(t, replay.Config{Traces: []string{dir}, Target: target.url, Concurrency: 1})
			compareRequests(t, upstream.requests(), target.requests())
		})
	}
}

func TestRemoteImagesAreNeverFetchedAndReplayedOnlyWhenAsked(t *testing.T) {
	var fetched, forwarded atomic.Int64
	host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Add(1) }))
	defer host.Close()
	url := host.URL + "/cat.png"
	// The simulator refuses remote images, so this stands in for a server that loads them.
	simulator := sim.New(sim.Config{Instant: true})
	defer simulator.Close()
	inline := "data:image/png;base64," + (&caller{writer: writer{rand.New(rand.NewPCG(1, 1))}}).picture(56, 56, "png")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := string(must(io.ReadAll(r.Body)))
		forwarded.Add(int64(strings.Count(body, url)))
		r.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(body, url, inline)))
		simulator.ServeHTTP(w, r)
	}))
	defer server.Close()

	for _, mode := range modes {
		dir := recordCalls(t, mode, server.URL, func(c *caller) {
			c.call(chatPath, object{"messages": []object{user(c.question())}})
			c.call(chatPath, object{"messages": []object{user([]object{{"type": "image_url", "image_url": object{"url": url}}})}})
			c.call(responsesPath, object{"input": []object{user([]object{{"type": "input_image", "image_url": url}})}})
			c.call(messagesPath, object{"max_tokens": 2, "messages": []object{user([]object{{"type": "image", "source": object{"type": "url", "url": url}}})}})
		})
		for _, asked := range []bool{false, true} {
			forwarded.Store(0)
			result, err := replay.Run(t.Context(), replay.Config{Traces: []string{dir}, Target: server.URL, Concurrency: 1, RemoteMedia: asked})
			if err != nil {
				t.Fatal(err)
			}
			want := [3]int{0, 1, 3}
			if asked {
				want = [3]int{0, 4, 0}
			}
			if asked && mode == "raw" { // the other modes keep no URL, and send a generated image
				want[0] = 3
			}
			if got := [3]int{int(forwarded.Load()), result.Summary.Completed, result.Summary.Skipped}; got != want {
				t.Errorf("%s, asked %t: URLs sent, completed and skipped are %v, want %v", mode, asked, got, want)
			}
		}
	}
	if fetched.Load() > 0 {
		t.Errorf("the image was fetched %d times", fetched.Load())
	}
}
