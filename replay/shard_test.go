package replay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay/result"
)

const threeShards = 3

// prepare writes a plan that starts in a minute, and returns what a shard needs besides its index.
func (s *site) prepare(cfg Config) Config {
	s.t.Helper()
	cfg.Plan, cfg.Shards, cfg.StartIn = filepath.Join(s.t.TempDir(), "plan.json"), threeShards, time.Minute
	if _, err := Prepare(s.t.Context(), s.aim(cfg)); err != nil {
		s.t.Fatal(err)
	}
	return s.aim(Config{Plan: cfg.Plan, Shards: threeShards})
}

// shard keeps its rows in memory, since Parquet cannot be written on a fake clock.
func (s *site) shard(ctx context.Context, cfg Config, index int) (o outcome) {
	cfg.Shard, cfg.Header = index, http.Header{"X-Shard": {fmt.Sprint(index)}}
	record, rows, err := runWithRows(ctx, cfg)
	if err != nil {
		s.t.Errorf("shard %d: %v", index, err)
		return outcome{Result: new(Result)}
	}
	defer rows.Close()
	for _, row := range rows.All() {
		o.rows = append(o.rows, row)
	}
	o.Result = record
	return o
}

// together runs something for each shard at once.
func (s *site) together(one func(index int) outcome) []outcome {
	shards := make([]outcome, threeShards)
	var running sync.WaitGroup
	for i := range shards {
		running.Go(func() { shards[i] = one(i) })
	}
	running.Wait()
	s.handlers.Wait()
	return shards
}

// inShards starts each shard at another moment, as a cluster would.
func (s *site) inShards(cfg Config) []outcome {
	return s.together(func(i int) outcome {
		time.Sleep(time.Duration(i) * 7 * time.Second)
		return s.shard(s.t.Context(), cfg, i)
	})
}

// merged needs the real clock.
func merged(t *testing.T, shards []outcome) *Result {
	t.Helper()
	var dirs []string
	for _, o := range shards {
		dirs = append(dirs, t.TempDir())
		if err := rundir.Write(rundir.At(dirs[len(dirs)-1]), o.Result, rowtable.New(o.rows...)); err != nil {
			t.Fatal(err)
		}
	}
	m := must(rundir.Merge(t.Context(), dirs))
	defer m.Close()
	return m.Record
}

// resalt gives a plan the salt of an earlier run, which is all that is random in it.
func resalt(t *testing.T, plan Config, earlier outcome) Config {
	text := string(must(os.ReadFile(plan.Plan)))
	text = strings.ReplaceAll(text, gjson.Get(text, "salt").String(), earlier.Contract.Load.Salt)
	equal(t, "error", os.WriteFile(plan.Plan, []byte(text), 0o600), nil)
	return plan
}

// sent lists the measured requests by their time, session and every byte of their body.
func (s *site) sent(r outcome) (requests []string) {
	for _, request := range s.got(server.PhaseMeasure) {
		requests = append(requests, fmt.Sprintf("%v %s %s %x",
			request.at.Sub(r.Contract.Output.Started), request.URL.Path, sessionOf(request), sha256.Sum256(request.body)))
	}
	slices.Sort(requests)
	return requests
}

// spread maps each value of one property of the measured requests to the values of another.
func (s *site) spread(key, value func(received) string) map[string]map[string]bool {
	seen := map[string]map[string]bool{}
	for _, r := range s.got(server.PhaseMeasure) {
		if seen[key(r)] == nil {
			seen[key(r)] = map[string]bool{}
		}
		seen[key(r)][value(r)] = true
	}
	return seen
}

func shardOf(r received) string   { return r.Header.Get("X-Shard") }
func sessionOf(r received) string { return r.Header.Get("X-Session-Id") }

func TestThreeShardsSendWhatOneRunWouldAndMergeIntoItsSummary(t *testing.T) {
	for name, cfg := range map[string]Config{
		"as recorded":       {SLO: []string{"e2e.p90<1s"}},
		"faster and causal": {Speed: 4, Pacing: "causal"},
		"at a rate":         {Rate: 5, Seed: 7},
		"on a ramp":         {RampUpStrategy: "linear", RampUpStartRPS: 1, RampUpEndRPS: 8},
		"with more users":   {Users: 2.5, SessionMode: "unique"},
		"a part":            {Sample: 0.8, Limit: 11},
		"for a time":        {Duration: 62 * time.Second},
		"in a loop":         {Loop: true, Duration: 5 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var whole outcome
			var shards []outcome
			synctest.Test(t, func(t *testing.T) {
				// Each reply takes its own time, so that a mean of the shards' figures would be wrong.
				site := scripted(t, func(_ int, s stream) {
					d := time.Duration(10+s.request.ContentLength%50) * ms
					s.text(d, 2*d, 4*d).finish(4*d, 3)
				})
				cfg.Traces = newTape(t).support(7, 3).shape()
				whole = site.replay(cfg)
				want := site.sent(whole)
				shards = site.inShards(resalt(t, site.prepare(cfg), whole))
				equal(t, "requests and their times", site.sent(shards[0]), want)
				equal(t, "shards that sent", len(site.spread(shardOf, sessionOf)), threeShards)
				for session, senders := range site.spread(sessionOf, shardOf) {
					equal(t, "shards that sent session "+session, len(senders), 1)
				}
			})
			var rows []*result.Row
			for _, o := range shards {
				rows = append(rows, o.rows...)
				equal(t, "a shard's objectives", o.Objectives, nil)
			}
			got := merged(t, shards)
			equal(t, "invalid reasons", got.InvalidReasons, nil)
			equal(t, "summary, against all the rows", got.Summary, evaluate.Summarize(rowtable.New(rows...)))
			equal(t, "summary, against one run", got.Summary, whole.Summary)
			equal(t, "objectives", got.Objectives, whole.Objectives)
		})
	}
}

func TestCapsAreDividedAmongTheShards(t *testing.T) {
	for name, cfg := range map[string]Config{
		"a closed loop": {Concurrency: 7},
		"all at once":   {Rate: math.Inf(1), MaxConcurrency: 7},
		"a cap":         {MaxConcurrency: 7},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			site := taking(t, time.Second)
			cfg.Traces = newTape(t).arrivals(make([]time.Duration, 18)...).shape()
			start := site.inShards(site.prepare(cfg))[0].Contract.Output.Started
			waves := map[string][]int{}
			for _, r := range site.got(server.PhaseMeasure) {
				wave := int(r.at.Sub(start) / time.Second)
				waves[shardOf(r)] = append(waves[shardOf(r)], wave)
			}
			equal(t, "the second in which each was sent", waves,
				map[string][]int{"0": {0, 0, 0, 1, 1, 1}, "1": {0, 0, 1, 1, 2, 2}, "2": {0, 0, 1, 1, 2, 2}})
		})
	}
}

func TestShardsLeaveProbingAndPrimingToThePreparation(t *testing.T) {
	for _, cache := range []string{"cold", "warm", "hot"} {
		onFakeClock(t, cache, func(t *testing.T) {
			site := newSite(t, sim.Config{})
			cfg := Config{Traces: newTape(t).support(4, 2).shape(), Cache: cache, Warmup: 2}
			site.replay(cfg)
			want := site.hits()
			for _, o := range site.inShards(site.prepare(cfg)) {
				equal(t, "invalid reasons", o.InvalidReasons, nil)
			}
			equal(t, "the server's cache hits", site.hits(), want)
			for _, r := range site.received {
				if r.Method == http.MethodPost && r.phase() != server.PhaseMeasure && r.URL.Path != "/tokenize" || r.URL.Path == "/metrics" && shardOf(r) > "0" {
					t.Errorf("shard %s sent %s %s, in phase %q", shardOf(r), r.Method, r.URL.Path, r.phase())
				}
			}
		})
	}
}

func TestALateOrRestartedShardSendsNothingAndSpoilsTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		stopped, again time.Duration // from the preparation, which is a minute before the start
		sent           int
		valid          bool
	}{
		"late":                       {0, time.Minute + ms, 4, false},
		"restarted in mid-run":       {90 * time.Second, 0, 5, false},
		"restarted before the start": {30 * time.Second, 0, 6, true},
	} {
		t.Run(name, func(t *testing.T) {
			var shards []outcome
			synctest.Test(t, func(t *testing.T) {
				site := taking(t, ms)
				cfg := site.prepare(Config{Traces: newTape(t).support(3, 2).shape()})
				shards = site.together(func(i int) outcome {
					if i == 1 && c.stopped > 0 {
						first := cfg
						first.Shard = i
						ctx, stop := context.WithCancel(t.Context())
						time.AfterFunc(c.stopped, stop)
						if r, err := Run(ctx, first); err == nil && r.Valid {
							t.Error("a shard that was stopped is valid")
						}
					} else if i == 1 {
						time.Sleep(c.again)
					}
					return site.shard(t.Context(), cfg, i)
				})
				equal(t, "requests", len(site.got(server.PhaseMeasure)), c.sent)
			})
			got := merged(t, shards)
			if equal(t, "valid", []bool{shards[1].Valid, got.Valid}, []bool{c.valid, c.valid}); !c.valid {
				equal(t, "skips", got.Summary.Skips, map[string]int{result.ReasonLate: 2})
				mentions(t, got.InvalidReasons, "shard 1/3 is invalid: it was ready")
			}
		})
	}
}

func TestAShardRefusesWhatDepartsFromItsPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := taking(t, ms)
		plan := site.prepare(Config{Traces: newTape(t).support(3, 1).shape(), Rate: 5})
		for says, change := range map[string]func(*Config){
			"--rate differs":        func(c *Config) { c.Rate = 6 },
			"--cache differs":       func(c *Config) { c.Cache = "hot" },
			"--target differs":      func(c *Config) { c.Target = "http://127.0.0.1:1" },
			"prepared for 3 shards": func(c *Config) { c.Shards = 2 },
			"no shard 3 of 3":       func(c *Config) { c.Shard = 3 },
			"cannot count from now": func(c *Config) { c.StartIn = time.Minute },
			"--repeat does not":     func(c *Config) { c.Repeat = 2 },
			"--fail-fast does not":  func(c *Config) { c.FailFast = true },
			"--label describes":     func(c *Config) { c.Labels = map[string]string{"gpu": "x"} },
			"trace is not the one":  func(c *Config) { c.Traces = newTape(t).support(3, 2).shape() },
		} {
			cfg := plan
			change(&cfg)
			_, err := Run(t.Context(), cfg)
			mentions(t, []string{fmt.Sprint(err)}, says)
		}
		equal(t, "requests", len(site.received), 0)

		_, err := Prepare(t.Context(), site.aim(Config{Traces: newTape(t).support(2, 2).shape(), Plan: plan.Plan, Force: true, Shards: 3}))
		mentions(t, []string{fmt.Sprint(err)}, "3 shards cannot share 2 sessions")
	})
}

func TestAPlanHoldsNoSecretAndAsksForEachAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tape := newTape(t)
		tape.add(0, chat("", "secret-prompt"))
		cfg := taking(t, ms).aim(Config{
			Traces: tape.raw(), Plan: filepath.Join(t.TempDir(), "plan.json"), StartIn: time.Minute,
			Header: http.Header{"X-Route": {"secret-route"}}, Metrics: []string{"http://u:secret-metrics@127.0.0.1/metrics"},
		})
		cfg.Target = "http://user:secret-password@127.0.0.1?key=secret-query"
		must(Prepare(t.Context(), cfg))
		equal(t, "a leak", strings.Contains(string(must(os.ReadFile(cfg.Plan))), "secret-"), false)
		for says, shard := range map[string]Config{"--target with its password": {Header: cfg.Header}, "--header 'X-Route": {Target: cfg.Target}} {
			shard.Plan, shard.Shards, shard.transport = cfg.Plan, 1, cfg.transport
			if _, err := Run(t.Context(), shard); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v, want %q", err, says)
			}
		}
	})
}
