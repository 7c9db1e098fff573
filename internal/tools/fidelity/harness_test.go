package fidelity

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/sanitize"
)

type object = map[string]any

func say(role string, content any) object { return object{"role": role, "content": content} }
func system(content any) object           { return say("system", content) }
func user(content any) object             { return say("user", content) }
func assistant(content any) object        { return say("assistant", content) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	numberHeader = "X-Test-Number"
	stallHeader  = "X-Test-Stall"
)

// server is a simulator that remembers its counts.
type server struct {
	*httptest.Server
	mu   sync.Mutex
	seen []sim.Request
}

func newServer(t *testing.T, cfg sim.Config) *server {
	s := &server{}
	cfg.Instant, cfg.CacheTokens = true, 1<<20
	cfg.Observe = func(r sim.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		r.Body = nil
		s.seen = append(s.seen, r)
	}
	simulator := sim.New(cfg)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(stallHeader) == "" {
			simulator.ServeHTTP(w, r)
			return
		}
		// An instant reply is over before anyone can cancel it, so hold back its end.
		whole := httptest.NewRecorder()
		simulator.ServeHTTP(whole, r)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, strings.Join(strings.SplitAfter(whole.Body.String(), "\n\n")[:3], ""))
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(func() { s.Close(); simulator.Close() })
	return s
}

// counts stops the server and returns its requests, by the start of a header.
func (s *server) counts(header string) map[string]sim.Request {
	s.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[string]sim.Request{}
	for _, r := range s.seen {
		key, _, _ := strings.Cut(r.Header.Get(header), ".")
		counts[key] = r
	}
	return counts
}

// client sends one request at a time, so that cache hits do not depend on timing.
type client struct {
	writer
	t      *testing.T
	url    string
	header http.Header
	sent   int
}

func (c *client) post(path string, body object) *http.Response {
	c.t.Helper()
	body["model"] = sim.DefaultModel
	request := must(http.NewRequest(http.MethodPost, c.url+path, bytes.NewReader(must(json.Marshal(body)))))
	request.Header = c.header.Clone()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(numberHeader, strconv.Itoa(c.sent))
	c.sent++
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	if response.StatusCode != http.StatusOK {
		c.t.Fatalf("HTTP %d: %s", response.StatusCode, must(io.ReadAll(response.Body)))
	}
	return response
}

// send returns the reply's message, in the form in which a client sends it back.
func (c *client) send(path string, body object) object {
	c.t.Helper()
	response := c.post(path, body)
	defer response.Body.Close()
	var reply struct{ Choices []struct{ Message object } }
	if err := json.Unmarshal(must(io.ReadAll(response.Body)), &reply); err != nil {
		c.t.Fatal(err)
	}
	return reply.Choices[0].Message
}

const chatPath = "/v1/chat/completions"

// ask sends a chat whose reply does not matter.
func (c *client) ask(tools []object, messages ...object) {
	body := object{"messages": messages, "max_tokens": 2}
	if len(tools) > 0 {
		body["tools"] = tools
	}
	c.send(chatPath, body)
}

func (c *client) complete(prompt any) {
	c.send("/v1/completions", object{"prompt": prompt, "max_tokens": 2})
}

// abandon hangs up in the middle of a stream, which leaves no token counts.
func (c *client) abandon(messages ...object) {
	c.header.Set(stallHeader, "yes")
	defer c.header.Del(stallHeader)
	response := c.post(chatPath, object{"messages": messages, "stream": true})
	defer response.Body.Close()
	for lines, events := bufio.NewScanner(response.Body), 0; events < 3 && lines.Scan(); {
		if lines.Text() == "" {
			events++
		}
	}
}

// record sends a workload through the proxy, and returns the trace's folder.
func record(t *testing.T, upstream *server, workload func(*client)) string {
	dir := t.TempDir()
	proxy := must(capture.New(capture.Config{
		Upstream: upstream.URL, Out: dir, Encodings: []format.Encoding{format.JSONL},
		Key: must(sanitize.ParseKey(strings.Repeat("k", 32))), SessionHeader: "X-Thread", Logger: slog.New(slog.DiscardHandler),
	}))
	front := httptest.NewServer(proxy)
	defer func() {
		front.Close()
		if err := proxy.Close(); err != nil {
			t.Error(err)
		}
	}()
	workload(&client{writer: writer{rand.New(rand.NewPCG(1, 2))}, t: t, url: front.URL, header: http.Header{}})
	return dir
}

func open(t *testing.T, dir string) *source.Trace {
	records := must(source.Open(t.Context(), []string{dir}, nil))
	t.Cleanup(func() { records.Close() })
	return records
}

// comparison holds percentages.
type comparison struct {
	requests                     int
	promptP95                    float64
	recordedShare, replayedShare float64
	counted                      bool // the trace has cached counts to check
	verdict                      evaluate.Faithfulness
}

// roundTrip records a workload on one simulator and replays it on another.
func roundTrip(t *testing.T, cfg sim.Config, workload func(*client)) comparison {
	upstream, target := newServer(t, cfg), newServer(t, cfg)
	dir := record(t, upstream, workload)
	result, err := replay.Run(t.Context(), replay.Config{Traces: []string{dir}, Target: target.URL, Concurrency: 1})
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

	records, before, after := open(t, dir), upstream.counts(numberHeader), target.counts("X-Request-Id")
	if records.Len() != len(before) {
		t.Fatalf("the trace has %d of %d requests", records.Len(), len(before))
	}
	var errors []float64
	var prompt, cached [2]float64
	for i := range records.Len() {
		recorded := before[strconv.Itoa(i)]
		replayed, ok := after[must(records.At(i)).ID.String()]
		if !ok {
			t.Fatalf("request %d was not replayed", i)
		}
		errors = append(errors, 100*math.Abs(float64(replayed.PromptTokens)/float64(recorded.PromptTokens)-1))
		for j, r := range []sim.Request{recorded, replayed} {
			prompt[j], cached[j] = prompt[j]+float64(r.PromptTokens), cached[j]+float64(r.ReusedTokens)
		}
	}
	slices.Sort(errors)
	return comparison{
		requests: len(errors), promptP95: errors[(len(errors)*95+99)/100-1],
		recordedShare: 100 * cached[0] / prompt[0], replayedShare: 100 * cached[1] / prompt[1],
		counted: result.Fidelity.Basis.CheckedTokens > 0, verdict: evaluate.FaithfulnessOf(result),
	}
}

// check bounds the prompt error in percent, and the cached share's in points.
func (c comparison) check(t *testing.T, prompt, share float64) {
	t.Helper()
	t.Logf("%s: %d requests, prompt p95 error %.1f%%, cached share %.1f%% recorded, %+.1f points replayed",
		t.Name(), c.requests, c.promptP95, c.recordedShare, c.replayedShare-c.recordedShare)
	if c.promptP95 > prompt || math.Abs(c.replayedShare-c.recordedShare) > share {
		t.Errorf("want a prompt error within %g%% and a cached share within %g points", prompt, share)
	}
	c.checkVerdict(t)
}

// checkVerdict holds the run's own verdict against the simulators' counts.
func (c comparison) checkVerdict(t *testing.T) {
	t.Helper()
	off, faithful := math.Abs(c.replayedShare-c.recordedShare), c.verdict.Faithful
	t.Logf("%s: faithful: %s%s", t.Name(), c.verdict.Summary(), c.verdict.Caveat())
	switch {
	case off > 3 && faithful != nil && *faithful:
		t.Errorf("it is called faithful, and is %.1f points off", off)
	case off <= 1 && faithful != nil && !*faithful:
		t.Errorf("it is called unfaithful, and is %.1f points off", off)
	case off <= 1 && faithful == nil && c.counted:
		t.Errorf("it has no verdict, and is %.1f points off", off)
	}
}
