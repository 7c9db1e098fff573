package fidelity

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"io"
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

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay"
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

func compareRequests(t *testing.T, run *replay.Result, before, after []sim.Request) {
	t.Helper()
	want, got := outline(before), outline(after)
	if len(got) != len(want) {
		t.Fatalf("%d of %d requests were replayed", len(got), len(want))
	}
	c := comparison{requests: len(want), counted: run.Fidelity.Basis.CheckedTokens > 0, verdict: evaluate.FaithfulnessOf(run)}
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

func replayAll(t *testing.T, cfg replay.Config) *replay.Result {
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
	return result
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

				run := replayAll(t, replay.Config{Traces: []string{dir}, Target: target.url, Concurrency: 1})
				compareRequests(t, run, before, target.requests())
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
				if reasons := replayAll(t, cfg).Fidelity.UnfaithfulReasons; len(reasons) > 0 {
					t.Errorf("--cache %s --users %g is called unfaithful: %q", cfg.Cache, cfg.Users, reasons)
				}
			}
		})
	}
}

func TestChainsReplayOnAServerWithoutAStore(t *testing.T) {
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			upstream, target := newGateway(t, sim.Config{}), newGateway(t, sim.Config{NoStore: true})
			dir := recordCalls(t, mode, upstream.url, responsesChain)
			run := replayAll(t, replay.Config{Traces: []string{dir}, Target: target.url, Concurrency: 1})
			compareRequests(t, run, upstream.requests(), target.requests())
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
