package capacity

import (
	"math"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

// Whole searches are tested in package replay, on a fake clock.

func TestEightStepsCloseTheBracketOverAWideRange(t *testing.T) {
	for limit := 0.07; limit < 30; limit *= 1.03 {
		s, steps := search{}, 0
		for load, more := 1.0, true; more; load, more = s.next() {
			s.record(load, load <= limit, load < limit/2 || load > 2*limit)
			steps++
		}
		if steps > DefaultMaxSteps || s.pass > limit || s.fail <= limit || s.fail > s.pass*(1+Tolerance) {
			t.Errorf("for %.3g: %g to %g in %d steps", limit, s.pass, s.fail, steps)
		}
	}
}

// measured is a step of 10 requests a second for each unit of load, with 90 prompt and 10 output tokens each.
func measured(o Options, load float64, requests int, ttft, lag float64) Step {
	var rows []*result.Row
	for i := range requests {
		at := float64(i) * 100 / load
		rows = append(rows, &result.Row{
			Result: result.Completed, Stream: true, Scheduled: at, Sent: new(at + lag), TTFT: &ttft, E2E: &ttft,
			PromptTokens: new(90), OutputTokens: new(10), CachedTokens: new(0),
		})
	}
	objective, _ := evaluate.ParseObjective("ttft.p95<1s")
	contract := result.Contract{Load: result.Load{Repeats: 1, Speed: o.Replay.Speed}}
	contract.Workload.Selection = result.Selection{Sample: o.Replay.Sample, Replicas: o.Replay.Replicas}
	return newStep(load, evaluate.Run(contract, rowtable.New(rows...), []evaluate.Objective{objective}, evaluate.Evidence{}))
}

func concluded(o Options, steps ...Step) *Result {
	r := &Result{By: ByUsers, Headroom: DefaultHeadroom, Demand: &o.Demand, Steps: steps}
	r.conclude(o.withDefaults())
	return r
}

func says(t *testing.T, r *Result, want ...string) {
	t.Helper()
	var text strings.Builder
	if err := Text(&text, r); err != nil {
		t.Fatal(err)
	}
	for _, words := range want {
		if !strings.Contains(text.String(), words) {
			t.Errorf("no %q in\n%s", words, &text)
		}
	}
}

func TestThePlanFollowsFromTheHighestPass(t *testing.T) {
	o := Options{Demand: 10, CostPerHour: 3.6}
	r := concluded(o, measured(o, 1, 1000, 50, 0), measured(o, 2, 1000, 60, 0), measured(o, 2.6, 1000, 2000, 0), measured(o, 2.5, 5000, 500, 0))
	says(t, r, "holds 2.5 times the recorded traffic", "What failed   ttft.p95<1s", "Knee          2x users, with 1.20 requests open",
		"Promise       2x users, with 20% headroom", "Replicas      5 for 10x users")
	// 2,000 tokens a second are promised, which is 7.2 million an hour.
	if math.Abs(*r.CostPerMillionTokens-0.5) > 0.005 || math.Abs(*r.CostPerMillionOutputTokens-5) > 0.05 || len(r.Warnings) > 0 {
		t.Errorf("the costs are %v and %v, with the warnings %q", *r.CostPerMillionTokens, *r.CostPerMillionOutputTokens, r.Warnings)
	}
}

func TestTheAnswerAllowsForWhatOneTimesMeans(t *testing.T) {
	for want, cfg := range map[string]replay.Config{
		"at least 0.4 times the recorded traffic":               {Sample: 0.1},
		"at least 8 times the recorded traffic":                 {Speed: 2},
		"at least 4 times its share of the recorded traffic":    {Replicas: "6:1"},
		"for 1x users, which is 0.1 times the recorded traffic": {Sample: 0.1},
		"Replicas      2 for 1x users":                          {Replicas: "6:2"},
	} {
		o := Options{Replay: cfg, Demand: 1}
		says(t, concluded(o, measured(o, 4, 1000, 50, 0)), want, "no step failed")
	}
}

func TestADoubtfulAnswerSaysWhy(t *testing.T) {
	o := Options{Demand: 1}
	pass, fail := measured(o, 1, 200, 50, 0), measured(o, 2, 200, 2000, 0)
	says(t, concluded(o, pass, fail), "the steps ran out")
	says(t, concluded(o, pass, fail, measured(o, 3, 200, 50, 0)), "3 passed although 2 failed", "holds 1 times")
	says(t, concluded(o, measured(o, 1, 40, 50, 0), fail), "too short to tell (ttft.p95<1s rests on 40 requests")
	says(t, concluded(o, measured(o, 5, 200, 900, 0)), "too short to tell (a request takes 0.9 s")
	says(t, concluded(o, fail), "passed at no load")

	r := concluded(o, pass, measured(o, 2, 200, 50, 3000))
	if says(t, r, "the load generator was the limit at 2", "holds at least 1 times"); r.LowestFail != nil || !r.GeneratorLimited {
		t.Errorf("the generator's lag was taken for the server's: %+v", r)
	}
}

func TestAStepThatReachedNoRequestOfAClassIsJudgedByTheOtherObjectives(t *testing.T) {
	for value, want := range map[float64]bool{100: true, 900: false} {
		step := newStep(1, &result.Record{Objectives: &result.Objectives{Each: []result.Verdict{
			{Objective: "class=rare:tok_s.p5>20", Metric: "tok_s", Limit: 20},
			{Objective: "ttft.p95<1s", Metric: "ttft", Limit: 1000, Value: &value, Covered: 50, Met: true},
		}}})
		if got := step.slack(); got != want {
			t.Errorf("at %v ms: got %v", value, got)
		}
	}
}
