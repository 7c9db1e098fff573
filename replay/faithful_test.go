package replay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

var tinyCache = sim.Config{CacheTokens: 1000, MaxModelLen: 1000}

// tapeOn records on a simulator of a given kind.
func tapeOn(t *testing.T, cfg sim.Config) *tape {
	cfg.Instant = true
	p := &tape{t: t, server: sim.New(cfg)}
	t.Cleanup(p.server.Close)
	return p
}

// interleaved records sessions that take turns, a second apart. Before each request it calls next, if that is set.
func (p *tape) interleaved(sessions, turns int, next func(n int)) *tape {
	texts := make([][]string, sessions)
	for n := range sessions * turns {
		if next != nil {
			next(n)
		}
		s := n % sessions
		texts[s] = append(texts[s], words(100, "question", n))
		record := p.add(time.Duration(n)*time.Second, with(chat(words(systemWords, "system"), texts[s]...), object{"max_tokens": 20}))
		record.Session, texts[s] = fmt.Sprint("user", s), append(texts[s], replyOf(record))
	}
	return p
}

// rewritten records requests that reached the server as other prompts than the trace holds.
func (p *tape) rewritten(served, kept func(n int) object) *tape {
	for n := range 12 {
		body := with(kept(n), object{"model": sim.DefaultModel, "max_tokens": 4, "stream": true})
		p.add(time.Duration(n)*time.Second, served(n)).Body = must(json.Marshal(body))
	}
	return p
}

// stamped is traffic into which something put a word of its own for each request, after so many shared ones.
func (p *tape) stamped(after int) *tape {
	task := func(stamp any) object {
		return chat(strings.TrimSpace(words(after, "rules")+" "+words(1, stamp)), words(900, "task"))
	}
	return p.rewritten(func(n int) object { return task(n) }, func(int) object { return task("none") })
}

func judged(t *testing.T, r *Result, want string, words ...string) {
	t.Helper()
	f := r.Fidelity
	if got := string(must(json.Marshal(f.Faithful))); got != want {
		t.Errorf("faithful is %s, want %s: %q %q %+v", got, want, f.UnfaithfulReasons, f.UnknownReasons, f.Basis)
	}
	for _, word := range words {
		mentions(t, append(f.UnfaithfulReasons, f.UnknownReasons...), word)
	}
}

func TestOrdinaryTrafficIsFaithfulWhateverTheCaches(t *testing.T) {
	caches := map[string]sim.Config{"large": {}, "tiny": tinyCache, "blocks of 64": {BlockSize: 64}, "no blocks": {BlockSize: 1}}
	for from, recorded := range caches {
		for to, target := range caches {
			onFakeClock(t, from+" to "+to, func(t *testing.T) {
				judged(t, newSite(t, target).replay(Config{Traces: tapeOn(t, recorded).interleaved(5, 4, nil).shape()}).Result, "true")
			})
		}
	}
}

func TestDeliberateChangesAreAllowedFor(t *testing.T) {
	for name, cfg := range map[string]Config{
		"users": {Users: 3}, "shared": {Users: 2, SessionMode: "shared"}, "unique": {SessionMode: "unique"},
		"hot": {Cache: "hot"}, "warm": {Cache: "warm"}, "keep": {Cache: "keep"},
		"shorter": {ScaleLengths: 0.1}, "longer": {ScaleLengths: 2.5},
		"window": {Filter: Filter{From: 8 * time.Second}}, "warm window": {Filter: Filter{From: 8 * time.Second}, Cache: "warm"}, "sample": {Sample: 0.4},
		"history": {History: "recorded"}, "natural": {OutputLength: "natural"}, "at once": {Concurrency: 8},
		"loop": {Loop: true, Limit: 50}, "repeats": {Repeat: 2},
	} {
		for _, mode := range []string{trace.ModeShape, trace.ModeRaw} {
			if mode == trace.ModeRaw && cfg.ScaleLengths > 0 {
				continue
			}
			onFakeClock(t, name+" "+mode, func(t *testing.T) {
				cfg := cfg
				cfg.Traces = newTape(t).interleaved(5, 4, nil).save(mode)
				judged(t, newSite(t, sim.Config{}).replay(cfg).Result, "true")
			})
		}
	}
}

func TestARecordingOfAWarmServerIsFaithful(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTape(t).interleaved(5, 4, nil)
		p.records = p.records[10:]
		for _, cache := range []string{"cold", "warm"} {
			judged(t, newSite(t, sim.Config{}).replay(Config{Traces: p.shape(), Cache: cache}).Result, "true")
		}
	})
}

func TestHitsThatNothingExplainsAreUnfaithful(t *testing.T) {
	for name, cfg := range map[string]Config{"plain": {}, "users": {Users: 2}, "warm window": {Filter: Filter{From: 4 * time.Second}, Cache: "warm"}, "repeats": {Repeat: 2}} {
		onFakeClock(t, name, func(t *testing.T) {
			cfg.Traces = newTape(t).stamped(200).shape()
			r := newSite(t, sim.Config{}).replay(cfg)
			judged(t, r.Result, "false", "points above", "easier")
			equal(t, "passed", r.Passed(), true)
		})
	}
	onFakeClock(t, "by how much", func(t *testing.T) {
		r := newSite(t, sim.Config{}).replay(Config{Traces: newTape(t).stamped(200).shape()})
		c := r.Fidelity.Cache
		judged(t, r.Result, "false", fmt.Sprintf("%.1f points above", 100*(*c.ObservedShare-*c.RecordedShare)))
		var text strings.Builder
		equal(t, "error", report.Text(&text, r.Result), nil)
		lines := strings.Split(strings.TrimSpace(text.String()), "\n")
		mentions(t, lines[len(lines)-1:], r.Fidelity.UnfaithfulReasons[0])
	})
	onFakeClock(t, "a target that does not count", func(t *testing.T) {
		r := newSite(t, sim.Config{NoCacheDetails: true}).replay(Config{Traces: newTape(t).stamped(200).shape()})
		judged(t, r.Result, "false", "points above")
	})
	onFakeClock(t, "sharing that the trace hides", func(t *testing.T) {
		task := func(stamp any, n int) object { return chat(words(1, stamp)+" "+words(400, "rules"), words(100, n)) }
		p := newTape(t).rewritten(func(n int) object { return task("none", n) }, func(n int) object { return task(n, n) })
		judged(t, newSite(t, sim.Config{}).replay(Config{Traces: p.shape()}).Result, "false", "points below", "harder")
	})
}

func TestWhatCannotBeKnownHasNoVerdict(t *testing.T) {
	replayed := func(t *testing.T, traces []string) *Result {
		return newSite(t, sim.Config{}).replay(Config{Traces: traces}).Result
	}
	onFakeClock(t, "no hit at all", func(t *testing.T) {
		r := replayed(t, newTape(t).stamped(0).shape())
		judged(t, r, "null", "no prefix cache", "easier")
		mentions(t, r.Warnings, "no prefix cache")
	})
	onFakeClock(t, "no cached counts", func(t *testing.T) {
		p := tapeOn(t, sim.Config{NoCacheDetails: true}).interleaved(3, 2, nil)
		judged(t, replayed(t, p.shape()), "null", "no cached counts")
		judged(t, replayed(t, p.raw()), "true")
	})
	onFakeClock(t, "replicas", func(t *testing.T) {
		p, replicas := newTape(t), []*tape{newTape(t), newTape(t), newTape(t)}
		p.interleaved(5, 6, func(n int) { p.server = replicas[n%3].server })
		judged(t, replayed(t, p.shape()), "null", "several replicas")
		for n, record := range p.records {
			record.Source = fmt.Sprint("replica", n%3)
		}
		judged(t, replayed(t, p.shape()), "true")
	})
}

func TestWorkThatTheServerDidNotGetIsUnfaithful(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*tape, *site, *Config)
		words  []string
	}{
		"too long": {func(_ *tape, _ *site, cfg *Config) { cfg.ContextLength = 600 }, []string{"6 of 12 requests could not be sent", "easier"}},
		"clipped":  {func(_ *tape, _ *site, cfg *Config) { cfg.ContextLength, cfg.TooLong = 600, "clip" }, []string{"6 of 12 requests were clipped", "easier"}},
		"shorter prompts": {func(p *tape, _ *site, _ *Config) {
			for _, r := range p.records {
				r.PromptTokens, r.CachedTokens = new(2**r.PromptTokens), nil
			}
		}, []string{"prompts are 50.0% shorter", "easier"}},
		"longer replies": {func(_ *tape, s *site, _ *Config) {
			s.rewriteCounts(`"completion_tokens":(\d+)`, func(n []int) string { return fmt.Sprint(`"completion_tokens":`, 2*n[0]) })
		}, []string{"replies are 100.0% longer", "harder"}},
		"refused": {func(_ *tape, s *site, _ *Config) {
			s.measure = func(_ int, s stream) { s.WriteHeader(http.StatusBadRequest) }
		}, []string{"refused 12 of 12", "easier"}},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			p, target, cfg := newTape(t).interleaved(3, 4, nil), newSite(t, sim.Config{}), Config{History: "recorded"}
			c.change(p, target, &cfg)
			cfg.Traces = p.raw()
			judged(t, target.replay(cfg).Result, "false", c.words...)
		})
	}
}

// rewriteCounts has the site change its replies where a pattern matches, given the pattern's numbers.
func (s *site) rewriteCounts(pattern string, change func(numbers []int) string) {
	re := regexp.MustCompile(pattern)
	s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost {
			return false
		}
		reply := httptest.NewRecorder()
		s.sim.ServeHTTP(reply, r)
		w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		w.WriteHeader(reply.Code)
		_, _ = io.WriteString(w, re.ReplaceAllStringFunc(reply.Body.String(), func(match string) string {
			var numbers []int
			for _, digits := range re.FindStringSubmatch(match)[1:] {
				numbers = append(numbers, must(strconv.Atoi(digits)))
			}
			return change(numbers)
		}))
		return true
	}
}

// reporting is a site whose cached count is a function of the true one and the prompt's length. It leaves out a negative one.
func reporting(t *testing.T, count func(prompt, cached int) int) *site {
	s := newSite(t, sim.Config{})
	s.rewriteCounts(`"usage":\{"prompt_tokens":(\d+),[^{}]*"completion_tokens":(\d+)[^{}]*\{"cached_tokens":(\d+)`, func(n []int) string {
		usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"audio_tokens":0`, n[0], n[1])
		if cached := count(n[0], n[2]); cached >= 0 {
			usage += fmt.Sprint(`,"cached_tokens":`, cached)
		}
		return usage
	})
	return s
}

func TestTheTargetsCountsAreTrustedAsFarAsTheyMakeSense(t *testing.T) {
	run := func(t *testing.T, target *site) outcome {
		r := target.replay(Config{Traces: newTape(t).interleaved(4, 3, nil).shape()})
		equal(t, "invalid reasons", r.InvalidReasons, nil)
		judged(t, r.Result, "true")
		return r
	}
	onFakeClock(t, "a zero left out", func(t *testing.T) {
		r := run(t, reporting(t, func(_, cached int) int {
			if cached == 0 {
				return -1
			}
			return cached
		}))
		equal(t, "first row", []any{r.rows[0].CachedTokens, r.rows[0].ObservedCache}, []any{new(0), trace.Cold})
		equal(t, "share", r.Fidelity.Cache.ObservedShare, r.Fidelity.Cache.RecordedShare)
		equal(t, "warnings", r.Warnings, nil)
	})
	for want, count := range map[string]func(prompt, cached int) int{
		"more cached tokens than prompt tokens": func(prompt, cached int) int { return 3 * cached },
		"as a decoder does":                     func(prompt, _ int) int { return prompt - 1 },
		"prefill runs on another server": func(prompt, cached int) int {
			if prompt < 450 { // a router that prefills short prompts in place
				return cached
			}
			return prompt / 16 * 16
		},
	} {
		onFakeClock(t, want, func(t *testing.T) {
			r := run(t, reporting(t, count))
			equal(t, "warnings", len(r.Warnings), 1)
			mentions(t, r.Warnings, want)
			equal(t, "observed", []any{r.Fidelity.Cache.ObservedShare, r.Summary.ByCacheMarker}, []any{(*float64)(nil), "expected"})
		})
	}
	onFakeClock(t, "large blocks that it does not tell", func(t *testing.T) {
		target := newSite(t, sim.Config{BlockSize: 256})
		target.fullMetrics = false
		r := run(t, target)
		equal(t, "block", r.Fidelity.Basis.BlockSize, 256)
		equal(t, "expected", r.Fidelity.Cache.ExpectedShare, r.Fidelity.Cache.ObservedShare)
		equal(t, "warnings", r.Warnings, nil)
	})
}

func TestMergedShardsHaveTheVerdictOfOneRun(t *testing.T) {
	var whole outcome
	var shards []outcome
	synctest.Test(t, func(t *testing.T) {
		cfg, site := Config{Traces: newTape(t).stamped(200).shape()}, newSite(t, sim.Config{})
		whole, shards = site.replay(cfg), site.inShards(site.prepare(cfg))
	})
	judged(t, whole.Result, "false")
	equal(t, "reasons", merged(t, shards).Fidelity.UnfaithfulReasons, whole.Fidelity.UnfaithfulReasons)
}

func TestAskingForThePromptsLogprobsIsNoEviction(t *testing.T) {
	for name, fields := range map[string]object{"prompt_logprobs": {"prompt_logprobs": 0}, "echo": {"echo": true, "logprobs": 1}} {
		onFakeClock(t, name, func(t *testing.T) {
			p := newTape(t)
			for n := range 4 {
				p.add(time.Duration(n)*time.Second, with(object{"prompt": words(200, "shots") + " " + words(20, n)}, fields)).CachedTokens = new(0)
			}
			r := reporting(t, func(int, int) int { return 0 }).replay(Config{Traces: p.shape()})
			equal(t, "expected", column(r, func(r *result.Row) int { return *r.ExpectedCached }), []int{0, 0, 0, 0})
			equal(t, "warnings", r.Warnings, nil)
			judged(t, r.Result, "true")
		})
	}
}

func TestSystemMessagesThatTheTargetMovesToTheFrontAreNoEviction(t *testing.T) {
	hoist := func(body []byte) []byte {
		var request map[string]any
		_ = json.Unmarshal(body, &request)
		var rest []any
		for _, m := range request["messages"].([]any) {
			if message := m.(object); message["role"] == "system" {
				request["system"] = fmt.Sprint(request["system"], " ", message["content"])
			} else {
				rest = append(rest, m)
			}
		}
		request["messages"] = rest
		return must(json.Marshal(request))
	}
	synctest.Test(t, func(t *testing.T) {
		p, messages := newTape(t), []object{}
		for n := range 4 {
			messages = append(messages, object{"role": "user", "content": words(200, n)}, object{"role": "system", "content": words(30, "reminder", n)})
			record := p.add(time.Duration(n)*time.Second, chat("", "placeholder"))
			record.API, record.Path, record.Reply, record.PromptTokens, record.CachedTokens = "messages", "/v1/messages", nil, nil, nil
			record.Body = must(json.Marshal(object{"model": sim.DefaultModel, "max_tokens": 4, "system": words(100, "rules"), "messages": messages}))
			messages = append(messages, object{"role": "assistant", "content": words(10, "reply", n)})
		}
		for _, hoists := range []bool{false, true} {
			target := newSite(t, sim.Config{})
			target.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
				if hoists && r.Header.Get(server.PhaseHeader) != "" && r.Method == http.MethodPost {
					r.Body = io.NopCloser(bytes.NewReader(hoist(must(io.ReadAll(r.Body)))))
				}
				return false
			}
			r := target.replay(Config{Traces: p.shape()})
			c := r.Fidelity.Cache
			equal(t, "lost, excess, and under a third cached", []any{c.LostRequests, c.ExcessRequests, *c.ObservedShare < 0.33}, []any{0, 0, hoists})
		}
	})
}
