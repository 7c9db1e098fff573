package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

// repeat writes a text at intervals until the client leaves.
func (s stream) repeat(text string, every time.Duration) {
	for s.request.Context().Err() == nil {
		fmt.Fprint(s, text)
		time.Sleep(every)
	}
}

const (
	ping      = ": ping\n\n"
	textEvent = `data: {"choices":[{"index":0,"text":" a","delta":{"content":" a"}}]}` + "\n\n"
)

func TestNoReplyHangsARun(t *testing.T) {
	for name, c := range map[string]struct {
		reply func(stream)
		class string
		most  time.Duration
	}{
		"pings before any output": {func(s stream) { s.repeat(ping, time.Second) }, trace.Timeout, 21 * time.Second},
		"pings after some":        {func(s stream) { s.text(0).repeat(ping, time.Second) }, trace.Timeout, 6 * time.Second},
		"empty events":            {func(s stream) { s.text(0).repeat(`data: {"choices":[{"delta":{}}]}`+"\n\n", time.Second) }, trace.Timeout, 6 * time.Second},
		"text without end":        {func(s stream) { s.repeat(strings.Repeat(textEvent, 50), ms) }, server.Endless, time.Second},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			s := scripted(t, func(n int, s stream) {
				if n == 0 {
					c.reply(s)
				} else {
					s.text(0, 4*time.Second, 8*time.Second).finish(8*time.Second, 4)
				}
			})
			o := s.replay(Config{Traces: newTape(t).arrivals(0, ms).shape(), FirstByteTimeout: 20 * time.Second, IdleTimeout: 5 * time.Second})
			equal(t, "errors", column(o, func(r *result.Row) string { return r.Error }), []string{c.class, ""})
			if took := *o.rows[0].E2E; took > float64(c.most/ms) {
				t.Errorf("it took %v ms", took)
			}
		})
	}
	for _, c := range [][3]string{
		{server.PhaseProbe, ping, "never ended its reply"}, {server.PhaseProbe, textEvent, "never ended its reply"},
		{server.PhaseWarmup, textEvent, "warm-up requests failed (endless)"},
	} {
		onFakeClock(t, c[0], func(t *testing.T) {
			s := newSite(t, sim.Config{})
			s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method != http.MethodPost || r.Header.Get(server.PhaseHeader) != c[0] {
					return false
				}
				w.Header().Set("Content-Type", "text/event-stream")
				stream{ResponseWriter: w, request: r}.repeat(c[1], time.Second)
				return true
			}
			start := time.Now()
			_ = s.refuses(Config{Traces: newTape(t).arrivals(0).shape(), Warmup: 1}, c[2])
			if s.handlers.Wait(); time.Since(start) > time.Minute {
				t.Errorf("it took %v", time.Since(start))
			}
		})
	}
}

func TestABurstHoldsNoBodyThatHasBeenSent(t *testing.T) {
	const requests, tokens = 300, 30_000
	p := newTape(t)
	for i := range requests {
		p.records = append(p.records, &format.Record{
			ID: uuid.New(), Kind: trace.KindRequest, Clock: trace.ClockRelative, Arrival: int64(i), API: "completions",
			PromptTokens: new(tokens), OutputTokens: new(1), Stream: new(true), Mode: trace.ModeShape, BodyState: trace.BodyAbsent,
		})
	}
	live := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	var all sync.WaitGroup
	all.Add(requests)
	var received atomic.Int64
	before, during := live(), sync.OnceValue(live)
	target := sim.New(sim.Config{Instant: true})
	defer target.Close()
	socket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(server.PhaseHeader) != server.PhaseMeasure {
			target.ServeHTTP(w, r)
			return
		}
		received.Add(must(io.Copy(io.Discard, r.Body)))
		all.Done()
		all.Wait()
		during()
		w.Header().Set("Content-Type", "text/event-stream")
		stream{w, r, time.Now()}.text(0).finish(0, 1)
	}))
	defer socket.Close()
	record := must(Run(t.Context(), Config{Traces: p.shape(), Target: socket.URL, Rate: math.Inf(1), ContextLength: 2 * tokens}))
	equal(t, "completed", record.Summary.Completed, requests)
	if held := during() - before; held > received.Load()/2 {
		t.Errorf("%d bytes were held while %d had been sent", held, received.Load())
	}
}

// countdown is a context that ends after it has been asked so many times.
type countdown struct {
	context.Context
	left atomic.Int64
}

func (c *countdown) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func TestADryRunCanBeInterruptedWhileItPlans(t *testing.T) {
	ctx := &countdown{Context: t.Context()}
	ctx.left.Store(100) // enough to read the trace
	if _, err := DryRun(ctx, Config{Traces: newTape(t).arrivals(0, ms).shape(), Users: 1000}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAPauseOfRecordingIsNotReplayedAsAQuietSpell(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		arrivals []time.Duration
		pauses   [][3]int // from, to, missed
		seconds  float64
		dropped  int
	}{
		"one proxy":               {[]time.Duration{0, s, 103 * s}, [][3]int{{2, 102, 50}}, 3, 0},
		"in which nothing came":   {[]time.Duration{0, s, 103 * s}, [][3]int{{2, 102, 0}}, 103, 0},
		"after the last request":  {[]time.Duration{0, s}, [][3]int{{2, 102, 50}}, 1, 0},
		"two, one a little later": {[]time.Duration{0, 3 * s, 103 * s}, [][3]int{{2, 102, 50}, {4, 104, 50}}, 3, 0},
		"while another records":   {[]time.Duration{0, 30 * s, 60 * s, 103 * s}, [][3]int{{2, 102, 50}}, 103, 50},
	} {
		p := newTape(t).arrivals(c.arrivals...)
		for _, pause := range c.pauses {
			gap := &format.Gap{Reason: trace.GapPaused, From: int64(pause[0]) * 1e6, To: int64(pause[1]) * 1e6, Count: pause[2]}
			p.records = append(p.records, &format.Record{ID: uuid.New(), Kind: trace.KindGap, Clock: trace.ClockRelative, Arrival: gap.From, Gap: gap})
		}
		preview := must(DryRun(t.Context(), Config{Traces: p.shape()}))
		equal(t, name, []float64{preview.Duration, float64(preview.Workload.Dropped)}, []float64{c.seconds, float64(c.dropped)})
		equal(t, name+" warns", strings.Contains(strings.Join(preview.Warnings, ""), "was paused"), c.seconds == 3)
	}
}
