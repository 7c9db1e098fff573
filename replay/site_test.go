package replay

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay/result"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// site is a target: a simulator, with parts of it replaced by a test.
type site struct {
	t   *testing.T
	sim *sim.Server
	url string // empty unless it listens on a socket

	fullMetrics bool // the simulator's own page, which is slow to make and parse

	measure   func(n int, s stream)                         // answers the nth measured request
	intercept func(http.ResponseWriter, *http.Request) bool // true if it has answered

	mu       sync.Mutex
	received []received
	served   []sim.Request
	handlers sync.WaitGroup
}

type received struct {
	*http.Request
	at   time.Time
	body []byte
}

// newSite is reached in memory, so that it works on a fake clock.
func newSite(t *testing.T, cfg sim.Config) *site {
	s := &site{t: t, fullMetrics: cfg.NoCacheDetails || cfg.BlockSize > 0}
	cfg.Instant = cfg.Speed == 0
	cfg.Observe = func(r sim.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r.Header.Get(server.PhaseHeader) == server.PhaseMeasure {
			s.served = append(s.served, r)
		}
	}
	s.sim = sim.New(cfg)
	t.Cleanup(s.sim.Close)
	return s
}

// listening is a site on a loopback socket.
func listening(t *testing.T, cfg sim.Config) *site {
	s := newSite(t, cfg)
	socket := httptest.NewServer(s)
	t.Cleanup(socket.Close)
	s.url = socket.URL
	return s
}

func scripted(t *testing.T, measure func(n int, s stream)) *site {
	s := newSite(t, sim.Config{})
	s.measure = measure
	return s
}

// taking answers every measured request with one token after a time.
func taking(t *testing.T, d time.Duration) *site {
	return scripted(t, func(_ int, s stream) { s.text(d).finish(d, 1) })
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived := time.Now()
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	measured := r.Header.Get(server.PhaseHeader) == server.PhaseMeasure
	s.mu.Lock()
	n := 0
	if s.received = append(s.received, received{r, arrived, body}); s.measure != nil && measured {
		n = len(s.received) - 1 - slices.IndexFunc(s.received, func(r received) bool { return r.phase() == server.PhaseMeasure })
	}
	s.mu.Unlock()
	switch {
	case s.intercept != nil && s.intercept(w, r):
	case r.URL.Path == "/metrics" && !s.fullMetrics:
		fmt.Fprintln(w, `vllm:cache_config_info{block_size="16"} 1`)
	case s.measure != nil && measured:
		w.Header().Set("Content-Type", "text/event-stream")
		s.measure(n, stream{w, r, arrived})
	default:
		s.sim.ServeHTTP(w, r)
	}
}

func (r received) phase() string { return r.Header.Get(server.PhaseHeader) }

// got is what the last run sent in a phase.
func (s *site) got(phase string) []received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.received), func(r received) bool { return r.phase() != phase })
}

// arrivals are those of the last run's measured requests, from its start.
func (s *site) arrivals(r outcome) (offsets []time.Duration) {
	for _, request := range s.got(server.PhaseMeasure) {
		offsets = append(offsets, request.at.Sub(r.Contract.Output.Started))
	}
	return offsets
}

// hits are the simulator's own counts for the last run, in order of completion.
func (s *site) hits() (cached []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.served {
		cached = append(cached, r.CachedTokens)
	}
	return cached
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	body, out := io.Pipe()
	w := &pipeWriter{PipeWriter: out, gone: ctx.Err, header: http.Header{}, status: make(chan int, 1)}
	context.AfterFunc(ctx, func() { out.CloseWithError(ctx.Err()) })
	s.handlers.Go(func() {
		defer cancel()
		s.ServeHTTP(w, r.WithContext(ctx))
		if ctx.Err() == nil {
			w.WriteHeader(http.StatusOK)
			out.Close()
		}
	})
	select {
	case status := <-w.status:
		return &http.Response{StatusCode: status, Header: w.header, Body: body}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

type pipeWriter struct {
	*io.PipeWriter
	gone   func() error // as on a socket, a client that has left hears nothing more
	header http.Header
	status chan int
	once   sync.Once
}

func (w *pipeWriter) Header() http.Header { return w.header }
func (w *pipeWriter) Flush()              {}
func (w *pipeWriter) WriteHeader(status int) {
	if w.gone() == nil {
		w.once.Do(func() { w.status <- status })
	}
}

func (w *pipeWriter) Write(p []byte) (int, error) {
	if err := w.gone(); err != nil {
		return 0, err
	}
	w.WriteHeader(http.StatusOK)
	return w.PipeWriter.Write(p)
}

// stream writes a reply's events at given times after its request arrived.
type stream struct {
	http.ResponseWriter
	request *http.Request
	arrived time.Time
}

func (s stream) event(at time.Duration, data string) stream {
	select {
	case <-time.After(time.Until(s.arrived.Add(at))):
		fmt.Fprintf(s, "data: %s\n\n", data)
		s.ResponseWriter.(http.Flusher).Flush()
	case <-s.request.Context().Done():
	}
	return s
}

func (s stream) delta(at time.Duration, delta string) stream {
	return s.event(at, `{"choices":[{"index":0,"delta":`+delta+`}]}`)
}

func (s stream) text(times ...time.Duration) stream {
	for _, at := range times {
		s.event(at, `{"choices":[{"index":0,"text":" a","delta":{"content":" a"}}]}`)
	}
	return s
}

func (s stream) stop(at time.Duration) stream {
	return s.event(at, `{"choices":[{"index":0,"delta":{},"finish_reason":"length"}]}`)
}

func (s stream) usage(at time.Duration, fields string) {
	s.event(at, `{"choices":[],"usage":{`+fields+`}}`).event(at, "[DONE]")
}

func (s stream) finish(at time.Duration, tokens int) {
	s.stop(at).usage(at, fmt.Sprintf(`"prompt_tokens":10,"completion_tokens":%d`, tokens))
}

func (s stream) hang() { <-s.request.Context().Done() }

// outcome is a run's record and rows.
type outcome struct {
	*Result
	rows []*result.Row
}

// aim points a configuration at the site, and forgets earlier runs.
func (s *site) aim(cfg Config) Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received, s.served = nil, nil
	if s.url == "" {
		cfg.Target, cfg.transport = "http://127.0.0.1", s
	} else if cfg.Target == "" {
		cfg.Target = s.url
	}
	return cfg
}

func (s *site) replay(cfg Config) outcome {
	s.t.Helper()
	return s.replayUntil(s.t.Context(), cfg)
}

// replayUntil also checks what holds for every run: each request has one
// result, and the saved rows give the saved summary.
func (s *site) replayUntil(ctx context.Context, cfg Config) outcome {
	s.t.Helper()
	// Parquet's pooled codecs cannot pass from one fake clock to another.
	if cfg.Out == "" && s.url != "" {
		cfg.Out = s.t.TempDir()
	}
	record, rows, err := runWithRows(ctx, s.aim(cfg))
	if s.handlers.Wait(); err == nil && cfg.Out != "" {
		rows.Close()
		record, rows, err = rundir.Read(rundir.At(cfg.Out))
	}
	if err != nil {
		s.t.Fatal(err)
	}
	defer rows.Close()
	sum := record.Summary
	equal(s.t, "results", sum.Completed+sum.Failed+sum.Cancelled+sum.Skipped, sum.Scheduled)
	for _, groups := range []*map[string]result.Group{&sum.ByClass, &sum.BySource} {
		*groups = maps.Clone(*groups)
		for name, g := range *groups {
			g.Objectives = nil // the rows do not hold them
			(*groups)[name] = g
		}
	}
	equal(s.t, "summary of the saved rows", evaluate.Summarize(rows), sum)
	o := outcome{Result: record}
	for _, row := range rows.All() {
		o.rows = append(o.rows, row)
	}
	return o
}

// refuses checks that a run fails, with no load sent, in one line that holds some words.
func (s *site) refuses(cfg Config, want string) error {
	s.t.Helper()
	_, err := Run(s.t.Context(), s.aim(cfg))
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		s.t.Fatalf("got %v, want one line with %q", err, want)
	}
	equal(s.t, "measured requests", len(s.got(server.PhaseMeasure)), 0)
	return err
}

// counts are completed, failed, cancelled and skipped.
func (o outcome) counts() [4]int {
	return [4]int{o.Summary.Completed, o.Summary.Failed, o.Summary.Cancelled, o.Summary.Skipped}
}

func column[T any](o outcome, cell func(*result.Row) T) (values []T) {
	for _, r := range o.rows {
		values = append(values, cell(r))
	}
	return values
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(t *testing.T, lines []string, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(lines, "\n"), want) {
		t.Errorf("%q does not mention %q", lines, want)
	}
}

// onFakeClock runs a parallel subtest.
func onFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

func millisOf(values ...float64) (times []time.Duration) {
	for _, v := range values {
		times = append(times, time.Duration(v*float64(ms)))
	}
	return times
}
