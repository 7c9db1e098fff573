package replay

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay/result"
)

// eachSalting runs a test for every way in which a salt reaches the cache.
func eachSalting(t *testing.T, test func(t *testing.T, site *site, save func(*tape) []string)) {
	for _, c := range []struct {
		name   string
		save   func(*tape) []string
		server sim.Config
	}{
		{"shape", (*tape).shape, sim.Config{}},
		{"raw", (*tape).raw, sim.Config{}},
		{"raw, salt ignored", (*tape).raw, sim.Config{IgnoreSalt: true}},
		{"raw, salt refused", (*tape).raw, sim.Config{RejectUnknown: true}},
	} {
		onFakeClock(t, c.name, func(t *testing.T) { test(t, newSite(t, c.server), c.save) })
	}
}

// honest replays, and checks that the run is valid and got the hits that it expected.
func (s *site) honest(cfg Config) outcome {
	s.t.Helper()
	r := s.replay(cfg)
	equal(s.t, "invalid reasons", r.InvalidReasons, nil)
	equal(s.t, "failed and skipped", r.Summary.Failed+r.Summary.Skipped, 0)
	equal(s.t, "requests that lost hits", r.Fidelity.Cache.LostRequests, 0)
	return r
}

// hundreds is the hits to the nearest hundred, which hides the template's preamble and the block size.
func (s *site) hundreds() (hits []int) {
	for _, n := range s.hits() {
		hits = append(hits, (n+40)/100)
	}
	return hits
}

func TestColdRunsRepeatAndHotSeesAll(t *testing.T) {
	eachSalting(t, func(t *testing.T, site *site, save func(*tape) []string) {
		p := newTape(t).support(2, 2)
		p.add(time.Hour, object{"prompt": words(300, "text")})
		cfg := Config{Traces: save(p), Warmup: 2, Seed: 7}
		first := site.honest(cfg)
		equal(t, "hits of the first run", site.hundreds(), []int{0, 3, 5, 5, 0})
		hits, second := site.hits(), site.honest(cfg)
		equal(t, "hits of the second run", site.hits(), hits)
		equal(t, "markers", column(second, func(r *result.Row) string { return r.ExpectedCache + " " + r.ObservedCache }),
			[]string{"cold cold", "warm warm", "warm warm", "warm warm", "cold cold"})
		if salt := first.Contract.Load.Salt; salt == second.Contract.Load.Salt {
			t.Errorf("both runs have the salt %q", salt)
		}

		cfg.Cache = "hot"
		hot := site.honest(cfg)
		equal(t, "rows, which leave out priming", len(hot.rows), 5)
		for _, r := range site.served {
			equal(t, "hot hits", r.CachedTokens, (r.PromptTokens-1)/16*16)
		}
	})
}

func TestKeepSendsNoSalt(t *testing.T) {
	eachSalting(t, func(t *testing.T, site *site, save func(*tape) []string) {
		cfg := Config{Traces: save(newTape(t).support(1, 1)), Cache: "keep", Warmup: 1, Loop: true, Limit: 2}
		site.honest(cfg)
		equal(t, "hits of the first run", site.hundreds(), []int{0, 0})
		site.honest(cfg)
		equal(t, "hits of the second run, whose later pass is fresh", site.hundreds(), []int{5, 0})
	})
}

func TestUniqueSessionsReuseOnlyTheirOwnHistory(t *testing.T) {
	eachSalting(t, func(t *testing.T, site *site, save func(*tape) []string) {
		p := newTape(t)
		for s := range 10 {
			at := time.Duration(s) * time.Second
			p.converse(fmt.Sprint(s), "", words(280), at, at+time.Minute)
		}
		cfg := Config{Traces: save(p)}
		site.honest(cfg)
		equal(t, "recorded", site.hundreds(), append([]int{0}, slices.Repeat([]int{3}, 19)...))
		cfg.SessionMode = "unique"
		mentions(t, site.honest(cfg).Warnings, "do not even share a system prompt")
		equal(t, "unique", site.hundreds(), append(make([]int, 10), slices.Repeat([]int{3}, 10)...))
	})
}

func TestCopiesShareTheSystemPromptAndNoPrivateHistory(t *testing.T) {
	eachSalting(t, func(t *testing.T, site *site, save func(*tape) []string) {
		cfg := Config{Traces: save(newTape(t).support(2, 2))}
		once := site.honest(cfg).Summary
		cfg.Users = 2
		twice := site.honest(cfg).Summary
		equal(t, "requests and output tokens", []int{twice.Completed, *twice.OutputTokens}, []int{2 * once.Completed, 2 * *once.OutputTokens})
		if ratio := float64(*twice.PromptTokens) / float64(*once.PromptTokens); math.Abs(ratio-2) > 0.02 {
			t.Errorf("prompt tokens grew %.3f times", ratio)
		}
		equal(t, "hits", site.hundreds(), []int{0, 3, 3, 3, 5, 5, 5, 5})

		cfg.SessionMode, cfg.Limit = "shared", 2
		mentions(t, site.honest(cfg).Warnings, "flattering")
		equal(t, "hits of exact duplicates", slices.Sorted(slices.Values(site.hundreds())), []int{0, 3, 5, 5})
	})
}

func TestFreshHistoryReachesTheRecordedCachedShare(t *testing.T) {
	eachSalting(t, func(t *testing.T, site *site, save func(*tape) []string) {
		p, texts := newTape(t), []string{words(40, "opening")}
		for turn := range 3 {
			record := p.add(time.Duration(turn)*time.Minute, with(chat("", texts...), object{"max_tokens": 200}))
			texts = append(texts, replyOf(record), words(10, turn))
		}
		// Like a server that samples, it gives other replies than when it was recorded.
		site.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			if body := must(io.ReadAll(r.Body)); r.Method == http.MethodPost {
				r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(texts[0]), []byte(words(40, "other")))))
			}
			return false
		}
		cfg := Config{Traces: save(p)}
		auto := site.honest(cfg).Fidelity
		equal(t, "fresh replies", auto.Turns.FreshHistory, 2)
		if got, want := *auto.Cache.ObservedShare, *auto.Cache.RecordedShare; math.Abs(got-want) > 0.02 && !site.refusesForcing() {
			t.Errorf("auto has a cached share of %.3f, and the recording %.3f", got, want)
		}
		cfg.History = "recorded"
		if got, want := *site.honest(cfg).Fidelity.Cache.ObservedShare, *auto.Cache.ObservedShare; got > want-0.1 {
			t.Errorf("recorded history has a cached share of %.3f, and auto %.3f", got, want)
		}
	})
}

// refusesForcing reports whether the last run's replies were left to stop by themselves.
func (s *site) refusesForcing() bool {
	return !bytes.Contains(s.got(server.PhaseMeasure)[0].body, []byte("ignore_eos"))
}

func TestRequestsRecordedUnderDifferentSaltsStayApart(t *testing.T) {
	eachSalting(t, func(t *testing.T, site *site, save func(*tape) []string) {
		p := newTape(t)
		for _, body := range []object{chat("", words(280)), {"prompt": words(300, "text")}} {
			for _, salt := range []object{{"cache_salt": "a"}, {"cache_salt": "b"}, nil, {"cache_salt": "a"}} {
				p.add(time.Duration(len(p.records))*time.Second, with(body, salt))
			}
		}
		for _, cache := range []string{"cold", "keep"} {
			site.honest(Config{Traces: save(p), Cache: cache})
			equal(t, cache+" hits", site.hundreds(), []int{0, 0, 0, 3, 0, 0, 0, 3})
		}
	})
}

func TestWarmPrimesWhatIsSharedAndWhatIsUnderWay(t *testing.T) {
	eachSalting(t, func(t *testing.T, site *site, save func(*tape) []string) {
		p := newTape(t).support(2, 2)
		p.converse("late", words(systemWords, "system"), words(openingWords, "late"), 30*time.Second)
		cfg := Config{Traces: save(p), Cache: "warm"}
		equal(t, "primers", site.honest(cfg).Contract.Load.Primed, 1)
		equal(t, "hits from the start", site.hundreds(), []int{3, 3, 3, 5, 5})
		cfg.From = 10 * time.Second
		site.honest(cfg)
		equal(t, "hits in a window", site.hundreds(), []int{3, 5, 5})
	})
}

func TestNothingBeyondTheDurationIsPrimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := newSite(t, sim.Config{})
		site.replay(Config{Traces: newTape(t).arrivals(0, time.Second, time.Hour).shape(), Cache: "hot", Duration: time.Minute})
		equal(t, "primers", len(site.got(server.PhasePrime)), 2)
	})
}

func TestEachPassHasAFreshSalt(t *testing.T) {
	eachSalting(t, func(t *testing.T, site *site, save func(*tape) []string) {
		traces := save(newTape(t).support(2, 1))
		r := site.honest(Config{Traces: traces, Loop: true, Limit: 5})
		equal(t, "passes", column(r, func(r *result.Row) int { return r.Pass }), []int{0, 0, 1, 1, 2})
		equal(t, "hits", site.hundreds(), []int{0, 3, 0, 3, 0})

		site.intercept = func(http.ResponseWriter, *http.Request) bool { time.Sleep(time.Second); return false }
		site.honest(Config{Traces: traces, Loop: true, Concurrency: 1, Duration: 4500 * ms})
		equal(t, "hits of an endless loop", site.hundreds(), []int{0, 3, 0, 3, 0})
	})
}

func TestAServerWarmerThanDeclaredInvalidatesTheRun(t *testing.T) {
	for name, cfg := range map[string]sim.Config{"by usage": {}, "by metrics alone": {NoCacheDetails: true}} {
		onFakeClock(t, name, func(t *testing.T) {
			site, traces := newSite(t, cfg), newTape(t).support(3, 1).shape()
			site.honest(Config{Traces: traces})

			// A second server's cache holds every prompt before it is measured.
			ahead := sim.New(sim.Config{Instant: true, NoCacheDetails: cfg.NoCacheDetails})
			defer ahead.Close()
			var warming atomic.Int64
			site.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path == "/metrics" {
					fmt.Fprintf(w, "vllm:prefix_cache_hits_total %d\nvllm:prefix_cache_queries_total %d\n", warming.Load()*496, warming.Load()*500)
					return true
				}
				if r.Header.Get(server.PhaseHeader) != server.PhaseMeasure {
					return false
				}
				body := must(io.ReadAll(r.Body))
				for _, w := range []http.ResponseWriter{httptest.NewRecorder(), w} {
					r.Body = io.NopCloser(bytes.NewReader(body))
					ahead.ServeHTTP(w, r)
				}
				warming.Add(1)
				return true
			}
			mentions(t, site.replay(Config{Traces: traces}).InvalidReasons, "warmer than declared")
		})
	}
}

func TestASmallCacheIsReportedAsLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSite(t, sim.Config{CacheTokens: 800, MaxModelLen: 800}).replay(Config{Traces: newTape(t).support(4, 2).shape()})
		equal(t, "requests that lost hits", r.Fidelity.Cache.LostRequests, 4)
		equal(t, "invalid reasons", r.InvalidReasons, nil)
		mentions(t, r.Warnings, "eviction")
	})
}

func TestAnHonestConcurrentRunIsValid(t *testing.T) {
	for name, c := range map[string]struct {
		server sim.Config
		cfg    Config
	}{
		"overlapping turns": {sim.Config{}, Config{Speed: 2000, Users: 2}},
		"all at once":       {sim.Config{BlockSize: 128}, Config{Rate: math.Inf(1), Users: 2, SessionMode: "shared"}},
		"preempted":         {sim.Config{CacheTokens: 1200, MaxModelLen: 1200, NoCacheDetails: true}, Config{Concurrency: 8}},
		"queued, warm":      {sim.Config{MaxNumSeqs: 2, IgnoreSalt: true}, Config{Speed: 500, Pacing: "causal", Cache: "warm", Users: 1.5}},
		"unique":            {sim.Config{NoCacheDetails: true}, Config{Rate: 100, SessionMode: "unique"}},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			c.server.Speed = 1
			p, site := newTape(t).support(3, 3), newSite(t, c.server)
			p.add(0, with(chat(words(systemWords, "system"), "several replies"), object{"n": 3}))
			for _, c.cfg.Traces = range [][]string{p.shape(), p.raw()} {
				r := site.replay(c.cfg)
				equal(t, "invalid reasons", r.InvalidReasons, nil)
				equal(t, "completed", r.Summary.Completed, r.Summary.Scheduled)
			}
		})
	}
}

func TestTheCacheIsResetOnlyWhenAskedAndOnlyWithProof(t *testing.T) {
	onFakeClock(t, "a real reset", func(t *testing.T) {
		site, cfg := newSite(t, sim.Config{}), Config{Traces: newTape(t).support(1, 1).raw(), Cache: "keep"}
		site.replay(cfg)
		site.replay(cfg)
		equal(t, "hits without a reset", site.hundreds(), []int{5})
		cfg.ResetCache = true
		equal(t, "reset", site.honest(cfg).Contract.Load.Reset, "verified")
		equal(t, "hits after it", site.hundreds(), []int{0})
	})
	for want, cfg := range map[string]sim.Config{"still hits": {FakeReset: true}, "VLLM_SERVER_DEV_MODE": {NoReset: true}} {
		onFakeClock(t, want, func(t *testing.T) {
			_ = newSite(t, cfg).refuses(Config{Traces: newTape(t).arrivals(0).shape(), ResetCache: true}, want)
		})
	}
	onFakeClock(t, "nothing to check by", func(t *testing.T) {
		r := newSite(t, sim.Config{NoCacheDetails: true}).replay(Config{Traces: newTape(t).arrivals(0).shape(), ResetCache: true})
		mentions(t, r.Warnings, "the cache reset is acknowledged")
	})
}
