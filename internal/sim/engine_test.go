package sim_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/sim"
)

type job struct {
	at     time.Duration
	prompt []int
	output int
}

// finishTimes runs jobs on a fake clock, which sockets would not allow.
func finishTimes(t *testing.T, cfg sim.Config, jobs ...job) []time.Duration {
	ends := make([]time.Duration, len(jobs))
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(cfg)
		defer s.Close()
		begin := time.Now()
		var wg sync.WaitGroup
		for i, j := range jobs {
			wg.Go(func() {
				time.Sleep(j.at)
				body := encode(fields{"prompt": j.prompt, "max_tokens": j.output, "ignore_eos": true})
				r, w := httptest.NewRequest(http.MethodPost, textPath, strings.NewReader(body)), httptest.NewRecorder()
				r.Header.Set("Content-Type", "application/json")
				s.ServeHTTP(w, r)
				equal(t, "status", w.Code, http.StatusOK)
				ends[i] = time.Since(begin)
			})
		}
		wg.Wait()
	})
	return ends
}

// cost is the formula in docs/simulator.md.
func cost(prefill, sequences, context int) time.Duration {
	return time.Duration(4_000_000 + 50_000*prefill + 100_000*sequences + 20*context)
}

func TestStepTimes(t *testing.T) {
	alone := cost(100, 1, 100) + cost(0, 1, 101) + cost(0, 1, 102)
	a, b, c := job{0, ids(1000, 100), 3}, job{1, ids(2000, 100), 3}, job{2, ids(3000, 100), 3}
	for name, tc := range map[string]struct {
		cfg  sim.Config
		jobs []job
		want []time.Duration
	}{
		"prefill then decode": {sim.Config{}, []job{a}, []time.Duration{alone}},
		"speed":               {sim.Config{Speed: 4}, []job{a}, []time.Duration{alone / 4}},
		"instant":             {sim.Config{Instant: true}, []job{a}, []time.Duration{0}},
		"first come, first served": {
			sim.Config{MaxNumSeqs: 1}, []job{a, b, c}, []time.Duration{alone, 2 * alone, 3 * alone},
		},
		"a full cache queues": {
			sim.Config{CacheTokens: 160}, []job{a, b}, []time.Duration{alone, 2 * alone},
		},
		"an arrival joins the next step": {sim.Config{}, []job{a, b}, []time.Duration{
			cost(100, 1, 100) + cost(100, 2, 201) + cost(0, 2, 203),
			cost(100, 1, 100) + cost(100, 2, 201) + cost(0, 2, 203) + cost(0, 1, 102),
		}},
		"a long prompt is prefilled in chunks": {sim.Config{}, []job{{0, ids(100, 5000), 1}}, []time.Duration{
			cost(2048, 1, 2048) + cost(2048, 1, 4096) + cost(904, 1, 5000),
		}},
		"cached tokens need no prefill": {sim.Config{}, []job{a, {time.Second, a.prompt, 1}}, []time.Duration{
			alone, time.Second + cost(4, 1, 100),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for i, got := range finishTimes(t, tc.cfg, tc.jobs...) {
				equal(t, "finish time", got, tc.want[i])
			}
		})
	}
}

func TestPreemptedChoicesStillFinish(t *testing.T) {
	body := fields{"prompt": ids(100, 20), "n": 4, "max_tokens": 100, "ignore_eos": true}
	small, large := start(t, sim.Config{Instant: true, CacheTokens: 160}), start(t, sim.Config{Instant: true})
	equal(t, "choices", small.ok(textPath, body).Get("choices").Raw, large.ok(textPath, body).Get("choices").Raw)
	equal(t, "preempted in a small cache", small.metric("num_preemptions_total") > 0, true)
	equal(t, "preemptions in a large cache", large.metric("num_preemptions_total"), 0)
	equal(t, "queries, which a restart does not repeat", small.metric("prefix_cache_queries_total"), 4*20)
	equal(t, "tokens", small.metric("generation_tokens_total"), 400)
}

func TestSmallCachesNeitherStallNorLeak(t *testing.T) {
	for _, size := range []int{1, 64, 400} {
		c := start(t, sim.Config{Speed: 100, CacheTokens: size, MaxNumSeqs: 5})
		var wg sync.WaitGroup
		for worker := range 8 {
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(uint64(size), uint64(worker)))
				for range 10 {
					output, hangsUp := 1+rng.IntN(60), rng.IntN(4) == 0
					resp, err := c.send(t.Context(), textPath, fields{
						"prompt": ids(1000*rng.IntN(3), 1+rng.IntN(300)), "max_tokens": output, "ignore_eos": true, "stream": hangsUp,
					})
					if err != nil {
						t.Error(err)
						return
					}
					if !hangsUp {
						body, _ := io.ReadAll(resp.Body)
						equal(t, "output tokens", int(gjson.GetBytes(body, "usage.completion_tokens").Int()), output)
					}
					resp.Body.Close()
				}
			})
		}
		wg.Wait()
		c.await("num_requests_waiting", 0)
		c.await("num_requests_running", 0)
		equal(t, "blocks in use", c.metric("kv_cache_usage_perc"), 0)
	}
}

func TestDisconnectsAbort(t *testing.T) {
	seen := make(chan sim.Request, 2)
	c := start(t, sim.Config{MaxNumSeqs: 1, Observe: func(r sim.Request) { seen <- r }})
	hangUp := c.hold(ids(100, 40))
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		if resp, err := c.send(ctx, textPath, fields{"prompt": "queued"}); err == nil {
			resp.Body.Close()
			t.Error("a queued request was answered")
		}
	})
	c.await("num_requests_waiting", 1)
	equal(t, "running", c.metric("num_requests_running"), 1)
	equal(t, "blocks in use", c.metric("kv_cache_usage_perc") > 0, true)

	cancel()
	wg.Wait()
	queued := <-seen
	equal(t, "queued request aborted with no output", queued.Aborted && queued.OutputTokens == 0, true)
	hangUp()
	running := <-seen
	equal(t, "running request aborted after some output", running.Aborted && running.OutputTokens > 0, true)
	for _, name := range []string{"num_requests_running", "num_requests_waiting", "kv_cache_usage_perc", "request_success_total"} {
		equal(t, name, c.metric(name), 0)
	}
}

func TestCloseEndsOpenRequests(t *testing.T) {
	c := start(t, sim.Config{})
	resp, err := c.send(t.Context(), textPath, fields{"prompt": "a", "stream": true, "ignore_eos": true, "max_tokens": 30000})
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	c.sim.Close()
	all := events(t, readAnswer(t, resp).body)
	equal(t, "last event", number(t, all[len(all)-1], "error.code"), 503)
	equal(t, "later request", c.do(textPath, fields{"prompt": "a"}).status, 503)
	equal(t, "health", c.do("/health", nil).status, 503)
}

func TestObserveComesBeforeTheEnd(t *testing.T) {
	seen := make(chan sim.Request, 3)
	c := start(t, sim.Config{Instant: true, Observe: func(r sim.Request) {
		time.Sleep(10 * time.Millisecond)
		seen <- r
	}})
	c.do(textPath, "refused")
	for i, stream := range []bool{true, false} {
		before := time.Now()
		body := encode(fields{"prompt": ids(100, 40), "max_tokens": 3, "n": 2, "stream": stream})
		c.do(textPath, body)
		if len(seen) != 1 {
			t.Fatalf("%d requests observed, want 1", len(seen))
		}
		r := <-seen
		equal(t, "tokens", [3]int{r.PromptTokens, r.CachedTokens, r.OutputTokens}, [3]int{40, 32 * i, 6})
		equal(t, "body", string(r.Body), body)
		equal(t, "header", r.Header.Get("Content-Type"), "application/json")
		equal(t, "aborted", r.Aborted, false)
		equal(t, "arrived too early", r.Arrived.Before(before), false)
	}
	for _, name := range []string{
		"request_success_total", "time_to_first_token_seconds", "e2e_request_latency_seconds",
		"request_queue_time_seconds", "request_prefill_time_seconds",
	} {
		equal(t, name, c.metric(name), 4)
	}
}
