package replay

import (
	"net/http"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay/result"
)

func TestTTFTIsSplitByTheServersMetrics(t *testing.T) {
	for name, delay := range map[string]time.Duration{"direct": 0, "through a slow gateway": 200 * ms} {
		onFakeClock(t, name, func(t *testing.T) {
			s := newSite(t, sim.Config{Speed: 0.1, MaxNumSeqs: 1})
			s.fullMetrics, s.intercept = true, func(http.ResponseWriter, *http.Request) bool { time.Sleep(delay); return false }
			// Each second request queues behind another.
			r := s.replay(Config{Traces: newTape(t).arrivals(millisOf(0, 100, 1000, 1100)...).shape(), Warmup: 2})
			a := r.Attribution
			if outside := *a.Outside - delay.Seconds()*1000; outside < -0.01 || outside > 0.01 || *a.Queue < 20 || *a.Prefill < 40 {
				t.Errorf("got %v ms outside, %v in the queue and %v in prefill", *a.Outside, *a.Queue, *a.Prefill)
			}
			if equal(t, "warnings", len(r.Warnings), int(delay/(200*ms))); delay > 0 {
				mentions(t, r.Warnings, "outside the engine")
			}
		})
	}
}

func TestRepeats(t *testing.T) {
	onFakeClock(t, "each starts cold, and their spread is given", func(t *testing.T) {
		s := newSite(t, sim.Config{})
		r := s.replay(Config{Traces: newTape(t).support(1, 1).shape(), Repeat: 3})
		equal(t, "hits", s.hits(), []int{0, 0, 0})
		equal(t, "repeats", column(r, func(r *result.Row) int { return r.Repeat }), []int{0, 1, 2})

		s = scripted(t, func(n int, s stream) { s.text(time.Duration(n+1)*100*ms).finish(time.Second, 1) })
		r = s.replay(Config{Traces: newTape(t).arrivals(0).shape(), Repeat: 3})
		equal(t, "spread", r.Spread[0], result.Spread{Figure: "ttft_ms.p50", Values: []float64{100, 200, 300}, Min: 100, Mean: 200, Max: 300, Spread: new(1.0)})
		equal(t, "requests a second", *r.Summary.RequestThroughput, 1)
	})
	onFakeClock(t, "a run that stops counts only those that began", func(t *testing.T) {
		r := taking(t, time.Second).replay(Config{Traces: newTape(t).copies(20, 2*time.Second).shape(), Repeat: 3, SLO: []string{"ttft.p95<1ms"}, FailFast: true})
		equal(t, "repeats", r.Contract.Load.Repeats, 1)
		equal(t, "counts", r.counts(), [4]int{5, 0, 0, 15})
	})
}

func TestObjectivesCoverTheirOwnClassAndOnlyStreamsHaveTTFT(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		p := newTape(t).arrivals(0, time.Second, 2*time.Second)
		p.records[0].Class = "batch"
		p.add(3*time.Second, object{"prompt": "one two", "stream": false})
		p.records[3].Class = "plain"
		r := newSite(t, sim.Config{Speed: 1}).replay(Config{Traces: p.shape(), SLO: []string{
			"class=batch:ttft.p95<1s", "model=" + sim.DefaultModel + ":e2e.p95<1s", "ttft.p95<1s", "class=plain:ttft.p95<1s",
		}})
		var covered []int
		for _, v := range r.Objectives.Each {
			covered = append(covered, v.Covered)
		}
		equal(t, "covered", covered, []int{1, 4, 3, 0})
		equal(t, "met", r.Objectives.Met, false)
	})
}

func TestAModelThatIsLoadingIsWaitedFor(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		s, loaded := newSite(t, sim.Config{}), time.Now().Add(time.Minute)
		s.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
			if time.Now().Before(loaded) {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return time.Now().Before(loaded)
		}
		traces := newTape(t).arrivals(0).shape()
		_ = s.refuses(Config{Traces: traces, WaitReady: 10 * time.Second}, "raise --wait-ready")
		equal(t, "counts", s.replay(Config{Traces: traces, WaitReady: time.Hour}).counts(), [4]int{1, 0, 0, 0})
	})
}
