package compare

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/replay/result"
)

// week is a trace of other requests than any other week's.
func week(n byte, rows []*result.Row) *Side {
	for _, r := range rows {
		r.ID[15] = n
	}
	s := side(rows, func(c *result.Contract) { c.Workload.Hash = string('a' + n) })
	s.recorded = true
	return s
}

func TestTwoTracesShowHowTheirTrafficDiffers(t *testing.T) {
	traffic := func(n byte, apart, ttft float64, prompt int) *Side {
		rows := queue{requests: 400, utilization: 0.1}.rows(1, 1)
		for i, r := range rows {
			r.Scheduled, r.Class = float64(i)*apart, []string{"chat", "agents"}[i%2]
			r.Sent, r.TTFT, r.PromptTokens, r.OutputTokens = &r.Scheduled, new(100.0), &prompt, new(10)
			if r.Class == "agents" {
				r.TTFT = &ttft
			}
		}
		return week(n, rows)
	}
	r := judged(t, traffic(1, 100, 100, 1000), traffic(2, 50, 300, 1500), Options{}, Pass,
		"compared unpaired, and the traffic itself can explain a change: the new side has 100% more requests a second and 50% longer prompts.")
	agents, _ := r.find(Figure{Metric: "ttft", Statistic: "p50", Class: "agents"})
	chat, _ := r.find(Figure{Metric: "ttft", Statistic: "p50", Class: "chat"})
	if r.Paired || r.NewFailures != nil || !agents.Clear || agents.New != 300 || chat.Clear || chat.NewRequests != 200 {
		t.Errorf("got %+v and %+v", agents, chat)
	}
}

func TestRunsThatShareAFewRequestsAreUnpairedAndExploratory(t *testing.T) {
	rows := light.rows(1, 1)
	other := func(c *result.Contract) { c.Workload.Hash = "other" }
	judged(t, side(rows[:65]), side(rows[55:], other), Options{}, Inconclusive, "compared unpaired")
	if r := judged(t, side(rows[:100]), side(rows[20:], other), Options{Expected: []string{"workload"}}, Pass, ""); r.Pairs != 80 {
		t.Errorf("got %d pairs", r.Pairs)
	}
}

func TestUnpairedFailuresAreJudgedByTheirShare(t *testing.T) {
	failing := func(n byte, failures int) *Side {
		rows := queue{requests: 400, utilization: 0.1}.rows(1, 1)
		for _, r := range rows[:failures] {
			r.Result, r.Error = result.Failed, "http_500"
		}
		return week(n, rows)
	}
	judged(t, failing(1, 4), failing(2, 6), Options{}, Pass, "")
	judged(t, failing(1, 4), failing(2, 40), Options{}, Fail, "The share of failed requests rose from 1.0% to 10.0%")
	wantGate(t, failing(1, 4), failing(2, 6), "errors>1%", Inconclusive, "straddles")
	wantGate(t, failing(1, 4), failing(2, 6), "errors>5%", Pass, "")
	wantGate(t, failing(1, 4), failing(2, 100), "ttft.p50>50%", Inconclusive, "have this figure fell by 24%")
}

func TestATraceIsNotComparedWithItself(t *testing.T) {
	if _, err := Compare(week(1, light.rows(1, 1)), week(1, light.rows(1, 1)), Options{}); err == nil || !strings.Contains(err.Error(), "the same trace") {
		t.Errorf("got %v", err)
	}
}

func TestUnpairedIntervalsHoldTheTruth(t *testing.T) {
	t.Parallel()
	trials := max(20, *headlineTrials)
	for _, utilization := range []float64{0.5, 0.7} {
		for _, statistic := range []string{"p50", "p95"} {
			f, held := Figure{Metric: "ttft", Statistic: statistic}, 0
			for n := range trials {
				base, next := queue{1000, utilization, 0.05, 2 * n}.rows(1, 1), queue{1000, utilization, 0.05, 2*n + 1}.rows(1, 1.25)
				r := &Result{Base: Overview{Repeats: 1}, New: Overview{Repeats: 1}}
				if c := r.change(f, gather(f, alone(week(1, base)), alone(week(2, next)))); *c.Low <= 0.25 && 0.25 <= *c.High {
					held++
				}
			}
			t.Logf("%.0f%% busy, %s: %d of %d", 100*utilization, statistic, held, trials)
			if held < int(trials*88/100) {
				t.Errorf("the intervals claim %.0f%%", 100*confidence)
			}
		}
	}
}
