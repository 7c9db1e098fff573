package capture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/sanitize"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	chatPath = "/v1/chat/completions"

	plainRequest  = `{"model":"m","messages":[{"role":"user","content":"hello"}]}`
	streamRequest = `{"model":"m","stream":true,"messages":[{"role":"user","content":"hello"}]}`

	usage      = `"usage":{"prompt_tokens":100,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":96}}`
	plainReply = `{"id":"r1","model":"m","choices":[{"message":{"content":"hi"},"finish_reason":"stop"}],` + usage + `}`

	textEvent   = `data: {"id":"r1","model":"m","choices":[{"delta":{"content":"hi"},"finish_reason":null}]}` + "\n\n"
	finishEvent = `data: {"id":"r1","model":"m","choices":[{"delta":{"content":"!"},"finish_reason":"stop"}]}` + "\n\n"
	usageEvent  = `data: {"id":"r1","model":"m","choices":[],` + usage + "}\n\n"
	doneEvent   = "data: [DONE]\n\n"

	patience = 20 * time.Second
)

// rig is a proxy between a client and an upstream, on loopback sockets.
type rig struct {
	t        *testing.T
	proxy    *Proxy
	front    *httptest.Server
	upstream *httptest.Server
	client   *http.Client
	out      string
	log      *lockedBuffer
}

// A modelList answers the proxy's own request for /v1/models.
type modelList http.HandlerFunc

func withListing(upstream http.HandlerFunc, options []any) http.HandlerFunc {
	list := func(w http.ResponseWriter, _ *http.Request) { listModels(w, "m") }
	for _, option := range options {
		if own, ok := option.(modelList); ok {
			list = own
		}
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == listingAgent {
			list(w, r)
		} else {
			upstream(w, r)
		}
	}
}

// An option is a modelList, a func(*Config), or a func(*Proxy) to run before any traffic.
func newRig(t *testing.T, upstream http.HandlerFunc, options ...any) *rig {
	t.Helper()
	g := &rig{t: t, upstream: httptest.NewServer(withListing(upstream, options)), out: t.TempDir(), log: new(lockedBuffer)}
	t.Cleanup(g.upstream.Close)
	cfg := Config{
		Upstream:  g.upstream.URL,
		Out:       g.out,
		Key:       sanitize.NewKey(),
		Encodings: []format.Encoding{format.JSONL},
		Logger:    slog.New(slog.NewTextHandler(g.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	for _, option := range options {
		if set, ok := option.(func(*Config)); ok {
			set(&cfg)
		}
	}
	g.proxy, g.out = need(New(cfg)), cfg.Out
	for _, option := range options {
		if set, ok := option.(func(*Proxy)); ok {
			set(g.proxy)
		}
	}
	g.front = httptest.NewUnstartedServer(g.proxy)
	g.front.Listener = transport.QuickListener{Listener: g.front.Listener}
	g.front.Config.ErrorLog = log.New(g.log, "", 0)
	g.front.Config.Protocols = new(http.Protocols)
	g.front.Config.Protocols.SetHTTP1(true)
	g.front.Config.Protocols.SetUnencryptedHTTP2(true)
	g.front.Start()
	g.client = &http.Client{Timeout: patience, Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}}
	t.Cleanup(func() { _ = g.stop() })
	return g
}

func rawMode(cfg *Config)      { cfg.Mode = "raw" }
func defaultFiles(cfg *Config) { cfg.Encodings = nil }

func (g *rig) useHTTP2() {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	g.client.Transport.(*http.Transport).Protocols = protocols
}

func (g *rig) stop() error {
	g.client.CloseIdleConnections()
	g.front.Close()
	return g.proxy.Close()
}

// request makes a POST to the proxy; headers alternate names and values.
func (g *rig) request(ctx context.Context, path, body string, headers ...string) *http.Request {
	r := need(http.NewRequestWithContext(ctx, http.MethodPost, g.front.URL+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

// answer is a reply as a client saw it.
type answer struct {
	Status          int
	Header, Trailer http.Header
	Body            string
	Err             error
}

func (g *rig) do(r *http.Request) answer {
	resp, err := g.client.Do(r)
	if err != nil {
		return answer{Err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, resp.Trailer, string(body), err}
}

func (g *rig) chat(body string, headers ...string) answer {
	return g.do(g.request(g.t.Context(), chatPath, body, headers...))
}

// open returns the body of a reply whose headers have arrived.
func (g *rig) open(r *http.Request) io.ReadCloser {
	g.t.Helper()
	resp, err := g.client.Do(r) //nolint:bodyclose // the cleanup closes it
	if err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() { resp.Body.Close() })
	return resp.Body
}

// records stops the proxy and returns what its JSONL files hold.
func (g *rig) records() []*format.Record {
	g.t.Helper()
	if err := g.stop(); err != nil {
		g.t.Fatal(err)
	}
	return readAll(g.t, g.out, "*.jsonl*")
}

func (g *rig) record() *format.Record {
	g.t.Helper()
	records := g.records()
	if len(records) != 1 {
		g.t.Fatalf("got %d records, want 1", len(records))
	}
	return records[0]
}

func readAll(t *testing.T, dir, pattern string) (records []*format.Record) {
	t.Helper()
	for _, path := range need(filepath.Glob(filepath.Join(dir, pattern))) {
		reader := need(format.NewReader(bytes.NewReader(need(os.ReadFile(path)))))
		for {
			r, err := reader.Read()
			if errors.Is(err, io.EOF) || errors.Is(err, format.ErrCutShort) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			records = append(records, r)
		}
		reader.Close()
	}
	return records
}

// wellBehaved answers as vLLM does, with usage in a stream only if asked.
func wellBehaved(w http.ResponseWriter, r *http.Request) {
	body := bodyOf(r)
	switch {
	case !strings.Contains(body, `"stream":true`):
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, plainReply)
	case strings.Contains(body, `"include_usage":true`):
		emit(w, textEvent, finishEvent, usageEvent, doneEvent)
	default:
		emit(w, textEvent, finishEvent, doneEvent)
	}
}

func emit(w http.ResponseWriter, events ...string) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	}
	for _, event := range events {
		_, _ = io.WriteString(w, event)
		_ = http.NewResponseController(w).Flush()
	}
}

// bodyOf reads a request's body and leaves it to be read again.
func bodyOf(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return string(body)
}

func expect(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func await[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatal("gave up waiting")
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// count gives -1 for unknown.
func count(n *int) int {
	if n == nil {
		return -1
	}
	return *n
}

func need[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
