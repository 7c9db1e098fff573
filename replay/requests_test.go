package replay

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

func TestSettingsReachTheServerOnBothEndpoints(t *testing.T) {
	p := newTape(t)
	for _, body := range []object{chat("", words(30)), {"prompt": words(30, "text")}} {
		p.add(0, with(body, object{"max_tokens": 50, "temperature": 0.5})).OutputTokens = new(7)
	}
	for mode, traces := range map[string][]string{"shape": p.shape(), "raw": p.raw()} {
		for name, c := range map[string]struct {
			server  sim.Config
			cfg     Config
			fields  map[string]string // as JSON; empty if absent
			headers http.Header
		}{
			"defaults": {fields: map[string]string{
				"model": `"tokentape-sim"`, "max_tokens": "7", "min_tokens": "7", "ignore_eos": "true",
				"temperature": "0.5", "stream": "true", "stream_options.include_usage": "true",
			}, headers: http.Header{"Authorization": nil}},
			"natural length": {cfg: Config{OutputLength: "natural"}, fields: map[string]string{"max_tokens": "50", "min_tokens": "", "ignore_eos": ""}},
			"keep":           {cfg: Config{Cache: "keep"}, fields: map[string]string{"cache_salt": ""}},
			"a strict server": {
				server: sim.Config{RejectUnknown: true}, fields: map[string]string{"max_tokens": "7", "ignore_eos": "", "cache_salt": ""},
			},
			"model, key and headers": {
				server:  sim.Config{Model: "other", APIKey: "sesame"},
				cfg:     Config{Model: "other", APIKey: "sesame", Header: http.Header{"x-route": {"blue,green", "red"}}, SessionHeader: "X-User"},
				fields:  map[string]string{"model": `"other"`},
				headers: http.Header{"Authorization": {"Bearer sesame"}, "X-Route": {"blue,green", "red"}, "X-Session-Id": nil},
			},
		} {
			t.Run(mode+", "+name, func(t *testing.T) {
				site := listening(t, c.server)
				c.cfg.Traces, c.cfg.Concurrency = traces, 1
				equal(t, "results", site.replay(c.cfg).counts(), [4]int{2, 0, 0, 0})
				got := site.got(server.PhaseMeasure)
				equal(t, "paths", []string{got[0].URL.Path, got[1].URL.Path}, []string{"/v1/chat/completions", "/v1/completions"})
				for _, r := range got {
					for field, want := range c.fields {
						equal(t, r.URL.Path+" "+field, gjson.GetBytes(r.body, field).Raw, want)
					}
					for name, want := range c.headers {
						equal(t, r.URL.Path+" "+name, r.Header.Values(name), want)
					}
				}
				for _, name := range []string{"X-Request-Id", cmp.Or(c.cfg.SessionHeader, "X-Session-Id")} {
					if a, b := got[0].Header.Get(name), got[1].Header.Get(name); a == "" || b == "" || a == b {
						t.Errorf("unrelated requests have the %s %q and %q", name, a, b)
					}
				}
			})
		}
	}
}

func TestWarmupIsSentInFullAndNeverCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := newSite(t, sim.Config{})
		r := site.replay(Config{Traces: newTape(t).arrivals(0, ms).shape(), Warmup: 5})
		equal(t, "warm-up requests", len(site.got(server.PhaseWarmup)), 5)
		equal(t, "results", r.counts(), [4]int{2, 0, 0, 0})
	})
}

func TestAPromptThatFillsTheContextIsRebuiltToTheToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, site := newTape(t), newSite(t, sim.Config{MaxModelLen: 1024})
		for i, body := range []object{chat("", words(900)), {"prompt": words(900, "text")}} {
			p.add(time.Duration(i)*time.Second, with(body, object{"max_tokens": 24})).PromptTokens = new(1000)
		}
		equal(t, "exact share", site.replay(Config{Traces: p.shape()}).Fidelity.PromptTokens.ExactShare, new(1.0))
		equal(t, "the server's counts", []int{site.served[0].PromptTokens, site.served[1].PromptTokens}, []int{1000, 1000})
	})
}

func TestRequestsTooLongAreSkippedOrClipped(t *testing.T) {
	eachSalting(t, func(t *testing.T, site *site, save func(*tape) []string) {
		p := newTape(t).arrivals(0)
		p.add(ms, chat(words(100), words(400, "user")))
		p.add(2*ms, object{"prompt": words(500, "text")})
		p.add(3*ms, with(chat("", words(200, "long reply")), object{"max_tokens": 120}))
		cfg := Config{Traces: save(p), ContextLength: 300}
		equal(t, "skipped", site.replay(cfg).Summary.Skips, map[string]int{"too_long": 3})
		equal(t, "sent", len(site.served), 1)

		cfg.TooLong = "clip"
		r := site.replay(cfg)
		equal(t, "completed, clipped", []int{r.Summary.Completed, r.Summary.Clipped}, []int{4, 3})
		for _, sent := range site.served[1:] {
			if total := sent.PromptTokens + int(gjson.GetBytes(sent.Body, "max_tokens").Int()); total > 300 || total < 220 {
				t.Errorf("a request was clipped to %d tokens for a context of 300", total)
			}
		}
	})
}

func TestRecordedEndingsAreReplayedInKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTape(t).arrivals(millisOf(0, 1000, 2000, 3000, 4000)...)
		p.records[0].OutputTokens = new(9)
		unanswered(p.records[1], trace.Cancelled, http.StatusOK).OutputEvents = new(2)
		unanswered(p.records[2], trace.Cancelled, http.StatusOK).E2EMillis = new(50.0)
		unanswered(p.records[3], trace.HTTPError, http.StatusTooManyRequests)
		unanswered(p.records[4], trace.HTTPError, http.StatusBadRequest)
		site := scripted(t, func(_ int, s stream) { s.text(100*ms, 200*ms, 300*ms).finish(300*ms, 9) })
		r := site.replay(Config{Traces: p.shape(), SLO: []string{"errors<1%"}})
		equal(t, "rows", column(r, func(r *result.Row) string { return fmt.Sprint(r.Result, " ", r.Error, " ", r.OutputEstimated) }), []string{
			"completed  false", "cancelled as_recorded true", "cancelled as_recorded true", "completed  true", "skipped rejected true",
		})
		equal(t, "when the cancelled ones ended", []float64{*r.rows[1].E2E, *r.rows[2].E2E}, []float64{200, 50})
		equal(t, "requests sent", len(site.arrivals(r)), 4)
		equal(t, "passed", r.Passed(), true)
	})
}

func TestSelectionKeepsWholeSessionsAndIsListed(t *testing.T) {
	p := newTape(t)
	for s := range 12 {
		at := time.Duration(s) * time.Second
		for _, record := range p.converse(fmt.Sprint(s), "", words(5, s), at, at+time.Minute) {
			record.Class, record.Source = []string{"chat", "batch", "batch"}[s%3], fmt.Sprint("pod", s%2)
		}
	}
	p.add(time.Hour, object{"prompt": "text"}).Model = "small"
	traces := p.shape()
	chats := Filter{OnlyAPIs: []string{"chat"}}
	for name, c := range map[string]struct {
		cfg      Config
		sessions int
		listed   result.Selection
	}{
		"sample":     {Config{Filter: chats, Sample: 0.25}, 3, result.Selection{APIs: chats.OnlyAPIs, Sample: 0.25}},
		"replicas":   {Config{Filter: chats, Replicas: "6:1"}, 2, result.Selection{APIs: chats.OnlyAPIs, Replicas: "6:1"}},
		"half users": {Config{Filter: chats, Users: 0.5}, 6, result.Selection{APIs: chats.OnlyAPIs}},
		"more users": {Config{Filter: chats, Users: 1.25}, 15, result.Selection{APIs: chats.OnlyAPIs}},
		"class":      {Config{Filter: Filter{OnlyClasses: []string{"chat"}}}, 4, result.Selection{Classes: []string{"chat"}}},
		"source":     {Config{Filter: Filter{OnlySources: []string{"pod1"}}}, 6, result.Selection{Sources: []string{"pod1"}}},
		"model":      {Config{Filter: Filter{OnlyModels: []string{sim.DefaultModel}}}, 12, result.Selection{Models: []string{sim.DefaultModel}}},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			site := taking(t, ms)
			c.cfg.Traces, c.listed.TooLong = traces, "skip"
			r := site.replay(c.cfg)
			turns := map[string]int{}
			for _, request := range site.got(server.PhaseMeasure) {
				turns[request.Header.Get("X-Session-Id")]++
			}
			equal(t, "sessions", len(turns), c.sessions)
			for _, n := range turns {
				equal(t, "turns of a session", n, 2)
			}
			equal(t, "contract", r.Contract.Workload.Selection, c.listed)
			notice := slices.ContainsFunc(r.Warnings, func(w string) bool { return strings.Contains(w, "--replicas 2:1") })
			equal(t, "notice of several proxies", notice, name != "replicas" && name != "source")

			preview := must(DryRun(t.Context(), c.cfg))
			equal(t, "the dry run's requests and sessions", []int{preview.Scheduled, preview.Sessions}, []int{2 * c.sessions, c.sessions})
		})
	}
}

func TestADryRunContactsNoServerAndStatesTheRate(t *testing.T) {
	site, traces := listening(t, sim.Config{}), newTape(t).copies(5, 500*ms).shape()
	equal(t, "recorded rate", must(DryRun(t.Context(), site.aim(Config{Traces: traces}))).RequestRate, new(2.0))
	equal(t, "generated rate", must(DryRun(t.Context(), Config{Traces: traces, Rate: 10})).RequestRate, new(10.0))
	equal(t, "requests", len(site.received), 0)
}
