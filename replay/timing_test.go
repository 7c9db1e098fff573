package replay

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/replay/result"
)

// one replays a single request against a script.
func one(t *testing.T, script func(stream)) (outcome, *result.Row) {
	r := scripted(t, func(_ int, s stream) { script(s) }).replay(Config{Traces: newTape(t).arrivals(0).shape()})
	return r, r.rows[0]
}

func TestOnlyOutputEventsAreTimed(t *testing.T) {
	onFakeClock(t, "role, finish and usage events", func(t *testing.T) {
		r, row := one(t, func(s stream) {
			s.delta(10*ms, `{"role":"assistant","content":""}`).text(200*ms, 220*ms, 240*ms).stop(245*ms).
				usage(300*ms, `"prompt_tokens":10,"completion_tokens":3`)
		})
		s := r.Summary
		equal(t, "TTFT, TPOT, end to end, tokens a second", []float64{*s.TTFT.Mean, *s.TPOT.Mean, *s.E2E.Mean, *s.TokensPerSecond.Mean}, []float64{200, 20, 300, 50})
		equal(t, "gaps", row.Gaps, []float32{20, 20})
	})
	onFakeClock(t, "a reply that is not streamed", func(t *testing.T) {
		r, _ := one(t, func(s stream) {
			time.Sleep(300 * ms)
			s.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(s, `{"choices":[{"message":{"content":"a b"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":2}}`)
		})
		equal(t, "end to end, TTFT, TPOT", []*float64{r.Summary.E2E.Mean, r.Summary.TTFT.Mean, r.Summary.TPOT.Mean}, []*float64{new(300.0), nil, nil})
	})
}

func TestReasoningAndToolCallsAreOutput(t *testing.T) {
	for _, c := range []struct {
		name, delta string
		answer      *float64
	}{
		{"reasoning, then text", `{"reasoning":"hm"}`, new(500.0)},
		{"reasoning_content, then text", `{"reasoning_content":"hm"}`, new(500.0)},
		{"reasoning alone", `{"reasoning":"hm"}`, nil},
		{"tool calls alone", `{"tool_calls":[{"index":0,"function":{"arguments":"1"}}]}`, nil},
	} {
		onFakeClock(t, c.name, func(t *testing.T) {
			r, _ := one(t, func(s stream) {
				if s.delta(100*ms, c.delta).delta(120*ms, c.delta); c.answer != nil {
					s.text(500 * ms)
				}
				s.finish(500*ms, 3)
			})
			equal(t, "TTFT and first answer", []*float64{r.Summary.TTFT.Mean, r.Summary.FirstAnswer.Mean}, []*float64{new(100.0), c.answer})
		})
	}
}

func TestEventsAreNotTokens(t *testing.T) {
	onFakeClock(t, "seven tokens in three events", func(t *testing.T) {
		_, row := one(t, func(s stream) { s.text(100*ms, 130*ms, 160*ms).finish(160*ms, 7) })
		equal(t, "gaps", row.Gaps, []float32{30, 30})
		equal(t, "TPOT", row.TPOT, new(10.0))
	})
	onFakeClock(t, "one token", func(t *testing.T) {
		r, _ := one(t, func(s stream) { s.text(100*ms).finish(100*ms, 1) })
		equal(t, "samples of TTFT, ITL, TPOT", []int{r.Summary.TTFT.Count, r.Summary.ITL.Count, r.Summary.TPOT.Count}, []int{1, 0, 0})
	})
}

func TestTokenCountsAreTheServers(t *testing.T) {
	spaces := func(s stream, running bool) stream {
		for i, count := range []int{2, 4, 6, 9, 12} {
			usage := "null"
			if running {
				usage = fmt.Sprintf(`{"prompt_tokens":10,"completion_tokens":%d}`, count)
			}
			s.event(time.Duration(i+1)*11*ms, `{"choices":[{"delta":{"content":" "}}],"usage":`+usage+`}`)
		}
		return s.stop(55 * ms)
	}
	for name, script := range map[string]func(stream){
		"final usage":   func(s stream) { spaces(s, false).usage(55*ms, `"prompt_tokens":10,"completion_tokens":12`) },
		"running usage": func(s stream) { spaces(s, true) },
	} {
		onFakeClock(t, name, func(t *testing.T) {
			r, row := one(t, script)
			equal(t, "output tokens", r.Summary.OutputTokens, new(12))
			// Only running counts tell that the first event had two tokens.
			equal(t, "TPOT", *row.TPOT, map[string]float64{"final usage": 44.0 / 11, "running usage": 44.0 / 10}[name])
		})
	}
	onFakeClock(t, "no usage", func(t *testing.T) {
		r, row := one(t, func(s stream) { spaces(s, false) })
		equal(t, "output tokens", r.Summary.OutputTokens, nil)
		equal(t, "TPOT and throughput", []*float64{row.TPOT, r.Summary.OutputThroughput}, []*float64{nil, nil})
		mentions(t, r.Warnings, "1 of 1 replies had no token counts")
	})
}

func TestErrorsInsideA200AreFailures(t *testing.T) {
	replies := []func(stream){
		func(s stream) { s.text(200*ms).finish(200*ms, 5) },
		func(s stream) {
			s.text(10*ms).event(10*ms, `{"error":{"message":"boom"}}`).usage(10*ms, `"prompt_tokens":10,"completion_tokens":9`)
		},
		func(s stream) { s.event(0, "[DONE]") },
		func(s stream) { s.text(10 * ms) },
	}
	onFakeClock(t, "beside a success", func(t *testing.T) {
		r := scripted(t, func(n int, s stream) { replies[n](s) }).replay(Config{Traces: newTape(t).arrivals(millisOf(0, 1, 2, 3)...).shape()})
		equal(t, "errors", r.Summary.Errors, map[string]int{"stream_error": 1, "empty": 1, "truncated": 1})
		equal(t, "TTFT samples and output tokens", []int{r.Summary.TTFT.Count, *r.Summary.OutputTokens}, []int{1, 5})
		equal(t, "mean TTFT", *r.Summary.TTFT.Mean, 200)
	})
	onFakeClock(t, "alone", func(t *testing.T) {
		r, _ := one(t, replies[1])
		equal(t, "median TTFT", r.Summary.TTFT.P50, nil)
		equal(t, "passed", r.Passed(), false)
	})
}

func TestTimeoutsBoundSilenceNotLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := scripted(t, func(n int, s stream) {
			switch n {
			case 0:
				for at := 100 * ms; at <= 2*time.Second; at += 100 * ms {
					s.text(at)
				}
				s.finish(2*time.Second, 20)
			case 1:
				s.text(50 * ms).hang()
			case 2: // a long prefill, after an early role event
				s.delta(0, `{"role":"assistant"}`).text(900*ms).finish(900*ms, 1)
			case 3:
				s.hang()
			}
		})
		r := site.replay(Config{Traces: newTape(t).arrivals(millisOf(0, 1, 2, 3)...).shape(), IdleTimeout: 300 * ms, FirstByteTimeout: time.Second})
		equal(t, "errors", column(r, func(r *result.Row) string { return r.Error }), []string{"", "timeout", "", "timeout"})
		equal(t, "ends", column(r, func(r *result.Row) float64 { return *r.E2E }), []float64{2000, 350, 900, 1000})
	})
}

func TestUnreportedHitsAreUnknownNotCold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		details := []string{`,"prompt_tokens_details":{"cached_tokens":96}`, `,"prompt_tokens_details":{"cached_tokens":0}`, `,"prompt_tokens_details":null`, ""}
		r := scripted(t, func(n int, s stream) {
			s.text(0).stop(0).usage(0, `"prompt_tokens":100,"completion_tokens":4`+details[n])
		}).replay(Config{Traces: newTape(t).arrivals(millisOf(0, 1, 2, 3)...).shape(), Cache: "keep"})
		equal(t, "markers", column(r, func(r *result.Row) string { return r.ObservedCache }), []string{"warm", "cold", "", ""})
		equal(t, "hit share", r.Fidelity.Cache.ObservedShare, new(0.48))
		equal(t, "coverage", r.Fidelity.Cache.Observed, 2)
		by := r.Summary.ByCache
		equal(t, "latencies by marker", []int{by["warm"].E2E.Count, by["cold"].E2E.Count, by["unknown"].E2E.Count}, []int{1, 1, 2})
		mentions(t, r.Warnings, "--enable-prompt-tokens-details")
	})
}

func TestATargetThatDoesNotKeepToLengthsIsReported(t *testing.T) {
	onFakeClock(t, "it stops early", func(t *testing.T) {
		p := newTape(t)
		p.add(0, with(chat("", "hello"), object{"max_tokens": 300}))
		r := scripted(t, func(_ int, s stream) { s.text(0).finish(0, 40) }).replay(Config{Traces: p.shape()})
		mentions(t, r.Warnings, "wanted 300 tokens, got 40")
	})
	onFakeClock(t, "it fails", func(t *testing.T) {
		r := scripted(t, func(n int, s stream) {
			if n < 6 {
				s.WriteHeader(http.StatusInternalServerError)
				return
			}
			s.text(0).finish(0, 4)
		}).replay(Config{Traces: newTape(t).copies(10, ms).shape()})
		mentions(t, r.Warnings, "6 of 10 requests failed (60.0%); latencies cover only the 4")
	})
}

func TestGoodputCountsRequestsThatMeetEveryObjective(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ttft, tpot := millisOf(200, 100, 100, 100, 100, 100, 201, 300, 100), millisOf(30, 10, 10, 10, 10, 10, 10, 10, 31)
		site := scripted(t, func(n int, s stream) {
			if n == 9 {
				time.Sleep(500 * ms)
				s.WriteHeader(http.StatusInternalServerError)
				return
			}
			s.text(ttft[n], ttft[n]+tpot[n]).finish(ttft[n]+tpot[n], 2)
		})
		cfg := Config{Traces: newTape(t).copies(10, 500*ms).shape()}
		equal(t, "verdict without objectives", site.replay(cfg).Objectives, nil)

		cfg.SLO = []string{"ttft.p95<200ms", "tpot.p95<30ms"}
		r := site.replay(cfg)
		equal(t, "attainment and goodput", []float64{*r.Objectives.Attainment, *r.Objectives.Goodput}, []float64{0.6, 1.2})
		equal(t, "valid, passed", []bool{r.Valid, r.Passed()}, []bool{true, false})
	})
}
