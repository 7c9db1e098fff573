package replay

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
)

// fleet is a router before some simulators, all on loopback.
type fleet struct {
	*site
	replicas []*site
	urls     []string
}

// policy picks a replica by a number, given how many requests came before.
type policy func(turn int, r *http.Request) int

func inTurn(turn int, _ *http.Request) int { return turn }
func toFirst(int, *http.Request) int       { return 0 }

func bySession(_ int, r *http.Request) int {
	return int(crc32.ChecksumIEEE([]byte(r.Header.Get("X-Session-Id"))) % 997)
}

func newFleet(t *testing.T, count int, cfg sim.Config, route policy) *fleet {
	t.Parallel()
	f := &fleet{site: listening(t, sim.Config{})}
	for range count {
		replica := listening(t, cfg)
		replica.fullMetrics = true
		f.replicas, f.urls = append(f.replicas, replica), append(f.urls, replica.url)
	}
	var turns atomic.Int64
	f.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		to := 0
		if r.Method == http.MethodPost {
			to = route(int(turns.Add(1)), r) % count
		}
		f.replicas[to].ServeHTTP(w, r)
		return true
	}
	return f
}

// listing makes it name its replicas, as vLLM's router does.
func (f *fleet) listing() *fleet {
	route := f.intercept
	f.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/list_workers" {
			return route(w, r)
		}
		fmt.Fprintf(w, `{"urls":["%s"]}`, strings.Join(f.urls, `","`))
		return true
	}
	return f
}

// run returns the hits of each request, to the nearest hundred.
func (f *fleet) run(cfg Config) (o outcome, hundreds []int) {
	f.t.Helper()
	cfg.Concurrency = 1
	o = f.replay(cfg)
	equal(f.t, "invalid reasons", o.InvalidReasons, nil)
	for _, row := range o.rows {
		hundreds = append(hundreds, (*row.CachedTokens+40)/100)
	}
	return o, hundreds
}

// hundredsHeld sends a replica a body again.
func (s *site) hundredsHeld(r received) int {
	request := httptest.NewRequest(http.MethodPost, r.URL.Path, bytes.NewReader(r.body))
	request.Header = r.Header
	s.aim(Config{})
	s.sim.ServeHTTP(httptest.NewRecorder(), request)
	return s.hundreds()[0]
}

func TestASharedPrefixIsPrimedOnEveryReplica(t *testing.T) {
	for name, known := range map[string]func(*fleet, *Config){
		"named":    func(f *fleet, c *Config) { c.ReplicaURLs = f.urls },
		"scraped":  func(f *fleet, c *Config) { c.Metrics = f.urls },
		"declared": func(_ *fleet, c *Config) { c.Replicas = "3:3" },
		"listed":   func(f *fleet, _ *Config) { f.listing() },
	} {
		for routing, route := range map[string]policy{"in turn": inTurn, "by session": bySession} {
			t.Run(name+" "+routing, func(t *testing.T) {
				f := newFleet(t, 3, sim.Config{}, route)
				cfg := Config{Traces: newTape(t).support(12, 1).shape(), Cache: "warm"}
				known(f, &cfg)
				o, hits := f.run(cfg)
				equal(t, "hits", hits, slices.Repeat([]int{3}, 12))
				if all := strings.Join(o.Warnings, "\n"); strings.Contains(all, "reached") {
					t.Error(all)
				}
			})
		}
	}
}

func TestAHistoryIsPrimedOnlyWhereItsSessionGoes(t *testing.T) {
	f := newFleet(t, 2, sim.Config{}, bySession)
	o, hits := f.run(Config{Traces: newTape(t).support(4, 2).shape(), Cache: "warm", Filter: Filter{From: time.Minute}, ReplicaURLs: f.urls})
	equal(t, "hits", hits, []int{5, 5, 5, 5})
	equal(t, "warnings", o.Warnings, nil)
	for _, r := range f.got(server.PhaseMeasure) {
		equal(t, "hits on the other replica", f.replicas[(bySession(0, r.Request)+1)%2].hundredsHeld(r), 3)
	}
}

func TestAPrefixOfFewSessionsIsNotOnMoreReplicas(t *testing.T) {
	f := newFleet(t, 3, sim.Config{}, toFirst)
	f.run(Config{Traces: newTape(t).support(2, 1).shape(), Cache: "warm", ReplicaURLs: f.urls})
	equal(t, "primers past the router", len(f.replicas[1].got(server.PhasePrime)), 0)
}

func TestASharedPrefixOutlastsThePrimingOfFullCaches(t *testing.T) {
	f := newFleet(t, 2, sim.Config{CacheTokens: 4000, MaxModelLen: 2000}, bySession)
	window := Filter{From: 400 * time.Second, To: 550 * time.Second}
	f.run(Config{Traces: returning(t).shape(), Cache: "warm", Filter: window, ReplicaURLs: f.urls})
	for _, replica := range f.replicas {
		primers := replica.got(server.PhasePrime)
		direct := slices.DeleteFunc(primers, func(r received) bool { return "http://"+r.Host != replica.url })
		equal(t, "three system prompts, when first and last used", len(direct), 6)
	}
}

func TestHotIsHotWhereverARequestLands(t *testing.T) {
	f := newFleet(t, 2, sim.Config{}, inTurn)
	cfg := Config{Traces: newTape(t).support(3, 2).shape(), Cache: "hot", ReplicaURLs: f.urls}
	for _, cfg.ReplicaURLs = range [][]string{f.urls, nil} {
		o, _ := f.listing().run(cfg)
		for _, row := range o.rows {
			equal(t, "hits", *row.CachedTokens, (*row.PromptTokens-1)/16*16)
		}
	}
	cfg.CacheTokens = 2000
	o, _ := f.run(cfg)
	mentions(t, o.Warnings, "primed only where the router sends them")
}

func TestAReplicaThatTheRouterHidesIsReportedAndGetsNoSecret(t *testing.T) {
	f := newFleet(t, 2, sim.Config{}, toFirst).listing()
	cfg := Config{Traces: newTape(t).support(2, 1).shape(), Cache: "warm", ResetCache: true, Metrics: f.urls, APIKey: "secret"}
	o, _ := f.run(cfg)
	mentions(t, o.Warnings, "reached only 1 of the target's 2 replicas")
	mentions(t, o.Warnings, "reset may have reached only some")
	equal(t, "reset", o.Contract.Load.Reset, server.ResetUnverified)
	for _, r := range f.replicas[1].got(server.PhaseProbe) {
		equal(t, "what a scraped replica gets", r.Method+r.URL.Path+r.Header.Get("Authorization"), "GET/metrics")
	}
	equal(t, "its primers", len(f.replicas[1].got(server.PhasePrime)), 0)

	cfg.ReplicaURLs = f.urls
	o, _ = f.run(cfg)
	equal(t, "warnings", o.Warnings, nil)
	equal(t, "a named replica's key", f.replicas[1].got(server.PhasePrime)[0].Header.Get("Authorization"), "Bearer secret")
}

func TestPrimingWithoutHitsIsSaidToBeUnchecked(t *testing.T) {
	f := newFleet(t, 2, sim.Config{NoCacheDetails: true}, inTurn)
	cfg := Config{Traces: newTape(t).support(2, 1).shape(), Cache: "warm", Concurrency: 1, Metrics: f.urls}
	mentions(t, f.replay(cfg).Warnings, "no hits to show that priming reached all its 2 replicas")
	cfg.ReplicaURLs = f.urls
	mentions(t, f.replay(cfg).Warnings, "unchecked that --replica-url names")
}

func TestAResetReachesEveryNamedReplica(t *testing.T) {
	f := newFleet(t, 2, sim.Config{}, inTurn)
	cfg := Config{Traces: newTape(t).support(1, 1).shape(), Cache: "keep", ReplicaURLs: f.urls}
	f.run(cfg)
	sent := f.got(server.PhaseMeasure)[0]
	for _, replica := range f.replicas {
		replica.hundredsHeld(sent)
	}
	cfg.Cache, cfg.ResetCache = "cold", true
	o, _ := f.run(cfg)
	equal(t, "reset", o.Contract.Load.Reset, server.ResetVerified)
	for _, replica := range f.replicas {
		equal(t, "hits", replica.hundredsHeld(sent), 0)
	}
}

func TestAResetThatARouterSendsElsewhereFails(t *testing.T) {
	f := newFleet(t, 2, sim.Config{}, func(_ int, r *http.Request) int { return strings.Count(r.URL.Path, "reset") })
	_ = f.listing().refuses(Config{Traces: newTape(t).support(1, 1).shape(), ResetCache: true}, "only if --replica-url names each")
}

func TestAServerThatIsNotBehindTheTargetIsNotReset(t *testing.T) {
	stranger, resets := listening(t, sim.Config{}), new(atomic.Int32)
	stranger.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
		resets.Add(int32(strings.Count(r.URL.Path, "reset")))
		return false
	}
	cfg := Config{Traces: newTape(t).support(1, 1).shape(), ResetCache: true, ReplicaURLs: []string{stranger.url}}
	_ = listening(t, sim.Config{}).refuses(cfg, "none was reset")
	equal(t, "resets", resets.Load(), 0)
}

func TestWrongReplicaURLsAreFound(t *testing.T) {
	f := newFleet(t, 3, sim.Config{}, inTurn)
	cfg := Config{Traces: newTape(t).support(3, 1).shape(), Cache: "warm"}
	twin := httptest.NewServer(f.replicas[0])
	defer twin.Close()
	for want, urls := range map[string][]string{
		"so it has other replicas": f.urls[:2],
		"they are one server":      append(slices.Clone(f.urls), twin.URL),
	} {
		cfg.ReplicaURLs = urls
		o, _ := f.run(cfg)
		mentions(t, o.Warnings, want)
	}
	refusing := listening(t, sim.Config{})
	refusing.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, "{}")
		return true
	}
	for want, urls := range map[string][]string{
		"check --replica-url": {f.urls[0], refusing.url},
		"twice":               {f.urls[0], f.urls[0] + "/v1"},
		"without /metrics":    {f.urls[0] + "/metrics"},
		"not an http":         {"ftp://127.0.0.1"},
	} {
		cfg.ReplicaURLs = urls
		_ = f.refuses(cfg, want)
	}
}

func TestTheCacheOfARouterIsThatOfAllItsReplicas(t *testing.T) {
	f := newFleet(t, 2, sim.Config{CacheTokens: 8000, MaxModelLen: 2000}, inTurn).listing()
	cfg := Config{Traces: newTape(t).support(2, 1).shape(), Cache: "warm"}
	o, _ := f.run(cfg)
	equal(t, "tokens", *o.Contract.Deployment.CacheTokens, 16000)
	mentions(t, o.Warnings, "taken to be alike")

	cfg.ReplicaURLs, cfg.Plan = f.urls, filepath.Join(t.TempDir(), "plan.json")
	must(Prepare(t.Context(), f.aim(cfg)))
	equal(t, "what a shard scrapes", must(readPlan(t.Context(), cfg.Plan)).Metrics, []string{f.urls[0] + "/metrics", f.urls[1] + "/metrics"})
}

func TestTheSaltIsProbedThroughARoundRobin(t *testing.T) {
	for want, cfg := range map[string]sim.Config{"cache_salt": {}, "marker": {IgnoreSalt: true}} {
		t.Run(want, func(t *testing.T) {
			// In pairs, a repeat can hit at once and the next salt land on a replica that has seen nothing.
			for _, route := range []policy{inTurn, func(turn int, _ *http.Request) int { return turn / 2 }, func(turn int, _ *http.Request) int { return (turn + 1) / 2 }} {
				t.Run("", func(t *testing.T) {
					o, _ := newFleet(t, 3, cfg, route).listing().run(Config{Traces: newTape(t).support(1, 1).raw()})
					equal(t, "salting", o.Contract.Load.Salting, want)
				})
			}
		})
	}
}
