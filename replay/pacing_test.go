package replay

import (
	"context"
	"math"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

func TestTheServerSeesTheScheduledArrivals(t *testing.T) {
	idle := millisOf(0, 1000, 3_601_000, 3_602_000)
	even := millisOf(0, 1000, 2000, 3000)
	for name, c := range map[string]struct {
		recorded []time.Duration
		cfg      Config
		want     []time.Duration
	}{
		"rows out of order":    {millisOf(0, 2000, 500, 2100), Config{}, millisOf(0, 500, 2000, 2100)},
		"out of order, at 2x":  {millisOf(0, 2000, 500, 2100), Config{Speed: 2}, millisOf(0, 250, 1000, 1050)},
		"gaps capped":          {idle, Config{MaxGap: 5 * time.Second}, millisOf(0, 1000, 6000, 7000)},
		"gaps capped, then 2x": {idle, Config{MaxGap: 5 * time.Second, Speed: 2}, millisOf(0, 500, 3000, 3500)},
		"an even rate":         {idle, Config{Rate: 4, Burstiness: math.Inf(1)}, millisOf(250, 500, 750, 1000)},
		"all at once":          {idle, Config{Rate: math.Inf(1)}, millisOf(0, 0, 0, 0)},
		"all at once, capped":  {idle, Config{Rate: math.Inf(1), MaxConcurrency: 3}, millisOf(0, 0, 0, 100)},
		"a closed loop":        {idle, Config{Concurrency: 2}, millisOf(0, 0, 100, 100)},
		"a limit":              {even, Config{Limit: 2}, millisOf(0, 1000)},
		"a duration":           {even, Config{Duration: 2 * time.Second}, millisOf(0, 1000, 2000)},
		"a window":             {even, Config{Filter: Filter{From: time.Second, To: 3 * time.Second}}, millisOf(0, 1000)},
		"the peak":             {millisOf(0, 5000, 5100, 5300, 9000), Config{Filter: Filter{Peak: time.Second}}, millisOf(0, 100, 300)},
		"a loop":               {millisOf(0, 1000), Config{Loop: true, Duration: 4500 * ms}, millisOf(0, 1000, 2000, 3000, 4000)},
		"a ramp": {
			idle[:3], Config{RampUpStrategy: "exponential", RampUpStartRPS: 1, RampUpEndRPS: 4, Burstiness: math.Inf(1)},
			millisOf(1000, 1500, 1750),
		},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			site := taking(t, 100*ms)
			c.cfg.Traces = newTape(t).arrivals(c.recorded...).shape()
			r := site.replay(c.cfg)
			equal(t, "arrivals", site.arrivals(r), c.want)
			equal(t, "invalid reasons", r.InvalidReasons, nil)
		})
	}
}

func TestDoubleSpeedHalvesOffsetsWithNoDrift(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// An odd gap, so that rounding each one would add up.
		const n, gap = 500, 7001 * time.Microsecond
		site := taking(t, 40*ms)
		arrivals := site.arrivals(site.replay(Config{Traces: newTape(t).copies(n, gap).shape(), Speed: 2}))
		equal(t, "requests", len(arrivals), n)
		for i, at := range arrivals {
			if want := time.Duration(i) * gap / 2; at != want {
				t.Fatalf("request %d arrived at %v, want %v", i, at, want)
			}
		}
	})
}

func TestWaitingUnderTheCapIsReportedAndJudged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := taking(t, 500*ms).replay(Config{
			Traces: newTape(t).arrivals(millisOf(0, 100, 200)...).shape(), MaxConcurrency: 1, SLO: []string{"e2e.max<1s"},
		})
		equal(t, "sent, lag, wait, latency, latency from schedule", column(r, func(r *result.Row) []float64 {
			return []float64{*r.Sent, *r.Lag(), *r.Wait, *r.E2E, *r.FromSchedule(r.E2E)}
		}), [][]float64{{0, 0, 0, 500, 500}, {500, 400, 400, 500, 900}, {1000, 800, 800, 500, 1300}})
		equal(t, "the judged latency", r.Objectives.Each[0].Value, new(1300.0))
		equal(t, "valid, passed", []bool{r.Valid, r.Passed()}, []bool{true, false})
	})
}

func TestWithoutACapEveryRequestIsOpenAtOnce(t *testing.T) {
	const n = 300
	var open atomic.Int64
	all, site := make(chan struct{}), listening(t, sim.Config{})
	site.measure = func(_ int, s stream) {
		if open.Add(1) == n {
			close(all)
		}
		select {
		case <-all:
			s.text(0).finish(0, 4)
		case <-s.request.Context().Done():
		}
	}
	r := site.replay(Config{Traces: newTape(t).copies(n, 0).shape(), FirstByteTimeout: 30 * time.Second})
	equal(t, "results", r.counts(), [4]int{n, 0, 0, 0})
}

// stalling is a trace that is slow to give one record.
type stalling struct {
	workload.Records
	at    int
	stall func()
}

func (s stalling) At(i int) (*format.Record, error) {
	if i == s.at {
		s.stall()
	}
	return s.Records.At(i)
}

func TestAStalledGeneratorCatchesUpAndInvalidatesTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := taking(t, ms)
		w := must(Load(t.Context(), Config{Traces: newTape(t).copies(500, 10*ms).shape()}))
		defer w.Close()
		w.loaded = must(workload.Load(t.Context(), stalling{w.trace, 400, func() {
			if measured := site.got(server.PhaseMeasure); len(measured) > 0 {
				time.Sleep(time.Until(measured[0].at.Add(4300 * ms)))
			}
		}}))
		r := site.replay(Config{Workload: w})
		equal(t, "greatest lag and last send", []float64{*r.Summary.Lag.Max, *r.rows[499].Sent}, []float64{300, 4990})
		mentions(t, r.InvalidReasons, "the load generator fell behind")
	})
}

func TestRequestsBeyondTheSafetyCeilingAreSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := scripted(t, func(_ int, s stream) { s.hang() }).replay(Config{Traces: newTape(t).copies(1000, ms).shape(), maxOpen: 200})
		equal(t, "results", r.counts(), [4]int{0, 200, 0, 800})
		mentions(t, r.InvalidReasons, "800 requests were not sent")
	})
}

func TestALaterTurnFollowsThePacing(t *testing.T) {
	slow := func(_ int, s stream) { s.text(5*time.Second).finish(5*time.Second, 20) }
	failing := func(_ int, s stream) { time.Sleep(5 * time.Second); s.WriteHeader(http.StatusBadGateway) }
	for name, c := range map[string]struct {
		cfg        Config
		reply      func(int, stream)
		second     float64
		overlapped int
		history    string
	}{
		"open":                   {Config{}, slow, 3000, 1, "recorded"},
		"causal":                 {Config{Pacing: "causal"}, slow, 7000, 0, "fresh"},
		"causal at 2x":           {Config{Pacing: "causal", Speed: 2}, slow, 6000, 0, "fresh"},
		"causal after a failure": {Config{Pacing: "causal"}, failing, 7000, 0, "recorded"},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			p, site := newTape(t), scripted(t, c.reply)
			turns := p.converse("", "", words(70), 0, 3*time.Second)
			turns[0].E2EMillis = new(1000.0)
			c.cfg.Traces = p.shape()
			r := site.replay(c.cfg)
			equal(t, "arrivals", site.arrivals(r), millisOf(0, c.second))
			equal(t, "overlaps", r.Fidelity.Turns.Overlapped, c.overlapped)
			equal(t, "history", r.rows[1].History, c.history)
			equal(t, "the second prompt, history included", r.rows[1].PlannedPrompt, *turns[1].PromptTokens)
		})
	}
}

func TestASkippedTurnStillTakesItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, site := newTape(t), taking(t, 100*ms)
		turns := p.converse("a", "", words(10), millisOf(0, 10_000, 15_000, 20_000)...)
		for _, turn := range []*format.Record{turns[1], turns[2]} {
			unanswered(turn, trace.HTTPError, http.StatusBadRequest)
		}
		equal(t, "arrivals", site.arrivals(site.replay(Config{Traces: p.shape(), Pacing: "causal"})), millisOf(0, 20_000))
	})
}

func TestARunWithAHungReplyEndsAfterItsGrace(t *testing.T) {
	for reason, cfg := range map[string]Config{"duration": {Duration: 2 * time.Second}, "interrupted": {}} {
		onFakeClock(t, reason, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			if cfg.Duration == 0 {
				time.AfterFunc(2*time.Second, interrupt)
			}
			cfg.Traces, cfg.Grace = newTape(t).arrivals(0, time.Hour).shape(), time.Second
			start := time.Now()
			r := scripted(t, func(_ int, s stream) { s.hang() }).replayUntil(ctx, cfg)
			equal(t, "time taken", time.Since(start).Round(10*ms), 3*time.Second)
			equal(t, "cancelled", r.Summary.Cancels, map[string]int{reason: 1})
			equal(t, "skipped", r.Summary.Skips, map[string]int{reason: 1})
			equal(t, "partial, valid", []bool{r.Partial, r.Valid}, []bool{true, false})
		})
	}
}

func TestARequestDueInTimeIsSentHoweverLate(t *testing.T) {
	// On the real clock these cannot all leave within the duration.
	r := taking(t, 0).replay(Config{Traces: newTape(t).copies(1000, 0).shape(), Duration: time.Microsecond})
	equal(t, "skipped", r.Summary.Skips, nil)
}

func TestTheErrorLimitStopsARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := scripted(t, func(_ int, s stream) { s.WriteHeader(http.StatusInternalServerError) })
		r := site.replay(Config{Traces: newTape(t).copies(1000, ms).shape(), Concurrency: 1, MaxErrorRate: 0.05})
		equal(t, "results", r.counts(), [4]int{0, 20, 0, 980})
		equal(t, "requests seen", len(site.arrivals(r)), 20)
		equal(t, "errors", r.Summary.Errors, map[string]int{"http_500": 20})
		mentions(t, r.InvalidReasons, "--max-error-rate")
	})
}

func TestAnEndlessLoopCountsOnlyWhatItReached(t *testing.T) {
	endless := func(t *testing.T) Config {
		return Config{Traces: newTape(t).arrivals(millisOf(0, 1, 2, 3)...).shape(), Concurrency: 1, Loop: true, Duration: 950 * ms}
	}
	onFakeClock(t, "to its end", func(t *testing.T) {
		r := taking(t, 100*ms).replay(endless(t))
		equal(t, "results", r.counts(), [4]int{10, 0, 0, 0})
		equal(t, "partial, valid", []bool{r.Partial, r.Valid}, []bool{false, true})
	})
	onFakeClock(t, "interrupted", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 450*ms)
		defer cancel()
		r := taking(t, 100*ms).replayUntil(ctx, endless(t))
		equal(t, "results", r.counts(), [4]int{5, 0, 0, 3})
		equal(t, "partial, valid", []bool{r.Partial, r.Valid}, []bool{true, false})
	})
}
