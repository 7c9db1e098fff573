package replay

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay/result"
)

// cachedShares are those of a window's requests: within a whole replay, and alone.
func cachedShares(whole, window outcome) (within, alone float64) {
	type sent struct {
		id   [16]byte
		copy int
	}
	inWindow := map[sent]bool{}
	for _, r := range window.rows {
		inWindow[sent{r.ID, r.Copy}] = true
	}
	share := func(rows []*result.Row) float64 {
		var cached, prompt int
		for _, r := range rows {
			if inWindow[sent{r.ID, r.Copy}] {
				cached, prompt = cached+*r.CachedTokens, prompt+*r.PromptTokens
			}
		}
		return float64(cached) / float64(prompt)
	}
	return share(whole.rows), share(window.rows)
}

// returning records conversations whose users come back after seconds or after minutes.
func returning(t *testing.T) *tape {
	p, random := newTape(t), rand.New(rand.NewPCG(1, 2))
	for s := range 60 {
		at := time.Duration(s) * 10 * time.Second
		var times []time.Duration
		for range 1 + random.IntN(5) {
			times = append(times, at)
			// No two arrive at one instant, where the scheduler would choose their order.
			at += time.Duration((5 + random.ExpFloat64()*80) * float64(time.Second))
		}
		p.converse(fmt.Sprint(s), words(100, "system", s%3), words(100+random.IntN(300), s), times...)
	}
	return p
}

func TestAWarmWindowFindsWhatAWholeReplayWouldHaveLeft(t *testing.T) {
	for name, c := range map[string]struct {
		save func(*tape) []string
		cfg  Config
	}{
		"shape":           {(*tape).shape, Config{}},
		"text":            {(*tape).raw, Config{}},
		"twice the users": {(*tape).shape, Config{Users: 2}},
		"unique sessions": {(*tape).shape, Config{SessionMode: "unique"}},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			c.cfg.Traces = c.save(returning(t))
			var shares []float64
			for _, size := range []int{4000, 8000, 200_000} {
				site := newSite(t, sim.Config{CacheTokens: size, MaxModelLen: 2000})
				site.fullMetrics = true
				window := c.cfg
				window.Cache, window.From, window.To = "warm", 400*time.Second, 550*time.Second
				// Scraping a fake hour of metrics is slow, and the order is all that matters.
				whole := c.cfg
				whole.Speed, window.Speed = 50, 50
				warm := site.replay(window)
				within, alone := cachedShares(site.replay(whole), warm)
				if math.Abs(within-alone) > 0.03 || !warm.Valid {
					t.Errorf("%d tokens: %.1f%% cached alone and %.1f%% in the whole; %q", size, 100*alone, 100*within, warm.InvalidReasons)
				}
				shares = append(shares, within)
			}
			if shares[2]-shares[0] < 0.1 {
				t.Errorf("the cache's size hardly matters to this traffic: %v", shares)
			}
		})
	}
}

func TestPrimersOvertakeEachOtherOnlyIfNothingWillBeEvicted(t *testing.T) {
	for size, want := range map[int]int{8000: 1, 200_000: unmeasuredAtOnce} {
		onFakeClock(t, fmt.Sprint(size), func(t *testing.T) {
			site := newSite(t, sim.Config{CacheTokens: size, MaxModelLen: 2000})
			site.fullMetrics = true
			site.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
				if r.Header.Get(server.PhaseHeader) == server.PhasePrime {
					time.Sleep(time.Second)
				}
				return false
			}
			site.replay(Config{Traces: returning(t).shape(), Cache: "warm", Speed: 50, Filter: Filter{From: 400 * time.Second, To: 550 * time.Second}})
			together, most := map[time.Time]int{}, 0
			for _, primer := range site.got(server.PhasePrime) {
				together[primer.at]++
				most = max(most, together[primer.at])
			}
			equal(t, "the most primers open at once", most, want)
		})
	}
}

func TestAWarmWindowPrimesNoOrderOfToolsThatWasNotSent(t *testing.T) {
	for name, save := range map[string]func(*tape) []string{"shape": (*tape).shape, "text": (*tape).raw} {
		onFakeClock(t, name, func(t *testing.T) {
			p, random, texts := newTape(t), rand.New(rand.NewPCG(1, 2)), make([][]string, 8)
			for n := range 32 {
				var tools []object
				for _, i := range random.Perm(8) {
					tools = append(tools, object{"type": "function", "function": object{"name": fmt.Sprint("f", i), "description": words(60, "tool", i)}})
				}
				s := n % len(texts)
				texts[s] = append(texts[s], words(50, "question", n))
				record := p.add(time.Duration(n)*time.Second, with(chat(words(100, "system"), texts[s]...), object{"tools": tools}))
				texts[s] = append(texts[s], replyOf(record))
			}
			site, traces := newSite(t, sim.Config{}), save(p)
			site.fullMetrics = true
			within, alone := cachedShares(site.replay(Config{Traces: traces}), site.replay(Config{Traces: traces, Cache: "warm", Filter: Filter{From: 24 * time.Second}}))
			if math.Abs(within-alone) > 0.03 {
				t.Errorf("%.1f%% cached alone and %.1f%% in the whole", 100*alone, 100*within)
			}
		})
	}
}

func TestACacheOfUnknownSizeIsSaidToFlatterAWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := newSite(t, sim.Config{})
		cfg := Config{Traces: returning(t).shape(), Cache: "warm", Filter: Filter{From: 400 * time.Second}, Concurrency: 1, Limit: 30}
		unknown := site.replay(cfg)
		mentions(t, unknown.Warnings, "pass --cache-tokens")
		cfg.CacheTokens = 3000
		told := site.replay(cfg)
		equal(t, "warnings", told.Warnings, nil)
		if a, b := *unknown.Fidelity.Cache.ObservedShare, *told.Fidelity.Cache.ObservedShare; a < b+0.05 {
			t.Errorf("%v is cached with everything primed, and %v with 3000 tokens", a, b)
		}
	})
}

func TestOnlyARecordedHitShowsThatTextBeyondThePastWasCached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTape(t).arrivals(0)
		old, fresh := words(300, "old"), words(300, "fresh")
		p.add(0, chat(old, "before the recording"))
		p.records = p.records[:1]
		for i, system := range []string{old, fresh, old, fresh} {
			p.add(time.Duration(10+i)*time.Second, chat(system, words(8, i)))
		}
		site := newSite(t, sim.Config{})
		site.honest(Config{Traces: p.shape(), Cache: "warm", Filter: Filter{From: 5 * time.Second}})
		equal(t, "hits", site.hundreds(), []int{3, 0, 3, 3})
	})
}

func TestLaterPassesArePrimedOnlyIfTheCacheKeepsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := newSite(t, sim.Config{})
		cfg := Config{Traces: newTape(t).support(2, 1).shape(), Cache: "warm", Loop: true, Limit: 6, CacheTokens: 100_000}
		equal(t, "warnings", site.honest(cfg).Warnings, nil)
		equal(t, "hits", site.hundreds(), []int{3, 3, 3, 3, 3, 3})
		cfg.CacheTokens = 1000
		mentions(t, site.honest(cfg).Warnings, "later passes start cold")
		equal(t, "primers", len(site.got(server.PhasePrime)), 1)
	})
}

// docs/cache.md gives the figures that this prints.
func TestWarmWindowsOfTheMooncakeTrace(t *testing.T) {
	path := filepath.Join(os.Getenv("TOKENTAPE_TEST_DATA"), "mooncake_conversation_trace.jsonl")
	if _, err := os.Stat(path); err != nil {
		t.Skip("set TOKENTAPE_TEST_DATA to a folder with mooncake_conversation_trace.jsonl")
	}
	w := must(Load(t.Context(), Config{Traces: []string{path}}))
	t.Cleanup(func() { w.Close() })
	for _, size := range []int{30_000, 125_000, 500_000} {
		onFakeClock(t, fmt.Sprint(size), func(t *testing.T) {
			site := newSite(t, sim.Config{CacheTokens: size, MaxModelLen: 8192})
			site.fullMetrics = true
			cfg := Config{Workload: w, ScaleLengths: 0.03125, Concurrency: 1}
			whole := site.replay(cfg)
			for name, window := range map[string]Filter{
				"10m": {From: 10 * time.Minute, To: 11 * time.Minute}, "30m": {From: 30 * time.Minute, To: 31 * time.Minute}, "peak": {Peak: time.Minute},
			} {
				cfg.Cache, cfg.Filter = "warm", window
				warm := site.replay(cfg)
				within, alone := cachedShares(whole, warm)
				t.Logf("%s: %.1f%% cached in the whole, %.1f%% alone, after %d primers", name, 100*within, 100*alone, warm.Contract.Load.Primed)
				if math.Abs(within-alone) > 0.02 || !warm.Valid {
					t.Errorf("%s is off; %q", name, warm.InvalidReasons)
				}
			}
		})
	}
}
