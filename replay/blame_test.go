package replay

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay/result"
)

func TestAStreamInOneLumpMeetsNoObjectiveOnItsPace(t *testing.T) {
	for name, script := range map[string]func(stream){
		"events held back": func(s stream) { s.text(slices.Repeat(millisOf(400), 40)...).finish(400*ms, 40) },
		"not streamed at all": func(s stream) {
			time.Sleep(400 * ms)
			s.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(s, `{"choices":[{"message":{"content":"a"},"finish_reason":"length"}],"usage":{"prompt_tokens":9,"completion_tokens":40}}`)
		},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			slo := []string{"tpot.p95<1s", "itl.p95<1s", "tok_s.p5>1", "e2e.p95<1s"}
			r := scripted(t, func(_ int, s stream) { script(s) }).replay(Config{Traces: newTape(t).arrivals(0).shape(), SLO: slo})
			equal(t, "lumps, TPOT, ITL", []int{r.Summary.Lumped, r.Summary.TPOT.Count, r.Summary.ITL.Count}, []int{1, 0, 0})
			for i, v := range r.Objectives.Each {
				equal(t, v.Objective, v.Met, i == 3)
			}
			mentions(t, r.Warnings, "1 of 1 replies arrived in one lump")
		})
	}
}

func TestTokensThatWereNotStreamedAreNotInTPOT(t *testing.T) {
	for details, estimated := range map[string]bool{`,"completion_tokens_details":{"reasoning_tokens":37}`: false, "": true} {
		onFakeClock(t, fmt.Sprint("estimated: ", estimated), func(t *testing.T) {
			r, row := one(t, func(s stream) {
				s.text(380*ms, 390*ms, 400*ms).stop(400*ms).usage(400*ms, `"prompt_tokens":10,"completion_tokens":40`+details)
			})
			equal(t, "TPOT and tokens a second", []float64{*row.TPOT, *row.TokensPerSecond()}, []float64{10, 100})
			if equal(t, "estimated", row.TPOTEstimated, estimated); estimated {
				mentions(t, r.Warnings, "more tokens than they streamed")
			}
		})
	}
}

func TestAForcedReplyOfNoTokensFails(t *testing.T) {
	for name, c := range map[string]struct {
		script func(stream)
		length string
		want   map[string]int
	}{
		"counted":    {func(s stream) { s.finish(ms, 0) }, "", map[string]int{"empty": 1}},
		"uncounted":  {func(s stream) { s.stop(ms) }, "", map[string]int{"empty": 1}},
		"not forced": {func(s stream) { s.finish(ms, 0) }, "natural", nil},
		"refused":    {func(s stream) { s.event(ms, `{"error":{"code":503}}`) }, "", map[string]int{"http_503": 1}},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			r := scripted(t, func(_ int, s stream) { c.script(s) }).replay(Config{Traces: newTape(t).arrivals(0).raw(), OutputLength: c.length})
			equal(t, "errors", r.Summary.Errors, c.want)
		})
	}
}

// starved cannot open a connection for the second measured request.
type starved struct {
	*site
	errno    syscall.Errno
	measured atomic.Int64
}

func (s *starved) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get(server.PhaseHeader) == server.PhaseMeasure && s.measured.Add(1) == 2 {
		return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", s.errno)}
	}
	return s.site.RoundTrip(r)
}

func TestWhatTheGeneratorLacksIsNotTheServersFailure(t *testing.T) {
	for errno, want := range map[syscall.Errno]string{syscall.EMFILE: "file descriptors", syscall.EADDRNOTAVAIL: "local ports", syscall.ENOBUFS: "memory"} {
		onFakeClock(t, want, func(t *testing.T) {
			site := newSite(t, sim.Config{})
			cfg := site.aim(Config{Traces: newTape(t).arrivals(millisOf(0, 100, 200)...).shape(), SLO: []string{"errors<1%"}})
			cfg.transport = &starved{site: site, errno: errno}
			r := outcome{Result: must(Run(t.Context(), cfg))}
			site.handlers.Wait()
			equal(t, "counts", r.counts(), [4]int{2, 0, 0, 1})
			equal(t, "valid, generator's limit, objective met", []bool{r.Valid, r.GeneratorFellBehind(), r.Objectives.Met}, []bool{false, true, true})
			mentions(t, r.InvalidReasons, "the load generator ran out of "+want)
		})
	}
}

// learnt is what a run made of its probes.
func (s *site) learnt(r outcome) []any {
	var fields [][]string
	for _, request := range s.got(server.PhaseMeasure) {
		fields = append(fields, slices.Sorted(maps.Keys(gjson.ParseBytes(request.body).Map())))
	}
	prompts := column(r, func(row *result.Row) int { return *row.PromptTokens })
	return []any{fields, prompts, r.Valid, r.Contract.Deployment, r.Warnings}
}

func TestABusyMomentBeforeTheMeasurementChangesNothing(t *testing.T) {
	for _, status := range []int{429, 500, 503} {
		onFakeClock(t, fmt.Sprint(status), func(t *testing.T) {
			cfg := Config{Traces: newTape(t).support(1, 2).shape(), Cache: "hot", Concurrency: 1}
			site := newSite(t, sim.Config{})
			calm := site.learnt(site.replay(cfg))
			before := slices.IndexFunc(site.received, func(r received) bool { return r.phase() == server.PhaseMeasure })
			for busy := range before {
				var calls atomic.Int64
				site.intercept = func(w http.ResponseWriter, r *http.Request) bool {
					if calls.Add(1) != int64(busy+1) || r.Header.Get(server.PhaseHeader) == server.PhaseMeasure {
						return false
					}
					w.WriteHeader(status)
					return true
				}
				equal(t, fmt.Sprint("busy at request ", busy), site.learnt(site.replay(cfg)), calm)
			}
		})
	}
}

func TestAServerThatStaysBusyEndsTheRunBeforeAnyLoad(t *testing.T) {
	for _, status := range []int{429, 500} {
		onFakeClock(t, fmt.Sprint(status), func(t *testing.T) {
			site := newSite(t, sim.Config{})
			site.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodPost {
					w.WriteHeader(status)
				}
				return r.Method == http.MethodPost
			}
			_ = site.refuses(Config{Traces: newTape(t).arrivals(0).shape()}, fmt.Sprintf("HTTP %d, 5 times over", status))
		})
	}
}

func TestAServerThatRefusesMinTokensGetsIgnoreEOS(t *testing.T) {
	for _, status := range []int{400, 500} {
		onFakeClock(t, fmt.Sprint(status), func(t *testing.T) {
			site := newSite(t, sim.Config{})
			site.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(body))
				refused := gjson.GetBytes(body, "min_tokens").Int() > 1
				if refused {
					w.WriteHeader(status)
				}
				return refused
			}
			r := site.replay(Config{Traces: newTape(t).arrivals(0).shape()})
			equal(t, "counts", r.counts(), [4]int{1, 0, 0, 0})
			equal(t, "ignore_eos left out", site.refusesForcing(), false)
		})
	}
}
