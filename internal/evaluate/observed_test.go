package evaluate

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/replay/result"
)

// steady has a request every 100 ms for 20 s.
func steady(ttft func(seconds float64) float64) (rows []*result.Row) {
	for i := range 200 {
		r := rowtest.Completed(ttft(float64(i) / 10))
		r.Scheduled, r.Sent, rows = 100*float64(i), new(100*float64(i)), append(rows, r)
	}
	return rows
}

func TestTTFTIsSplitOnlyIfTheEngineCountedTheSameRequests(t *testing.T) {
	rows := steady(func(float64) float64 { return 270 })
	evaluate := func(requests, prefill float64) (*result.Record, bool) {
		r := Run(result.Contract{}, rowtable.New(rows...), nil, Evidence{Server: result.Server{Requests: &requests, Queue: new(20.0), Prefill: &prefill}})
		return r, strings.Contains(strings.Join(r.Warnings, ""), "outside the engine")
	}
	if r, warned := evaluate(200, 50); *r.Attribution.Outside != 200 || !warned {
		t.Errorf("got %v ms and %q", *r.Attribution.Outside, r.Warnings)
	}
	if r, warned := evaluate(200, 240); *r.Attribution.Outside != 10 || warned {
		t.Errorf("got %v ms and %q", *r.Attribution.Outside, r.Warnings)
	}
	for _, requests := range []float64{100, 300} {
		if r, warned := evaluate(requests, 50); r.Attribution != nil || warned || len(r.Server.Notes) != 1 {
			t.Errorf("with %v requests: got %+v and %q", requests, r.Attribution, r.Server.Notes)
		}
	}
}

func TestOnlyAWaitThatKeepsRisingIsAGrowingQueue(t *testing.T) {
	for name, c := range map[string]struct {
		ttft  func(float64) float64
		grows bool
	}{
		"10% overload":              {func(s float64) float64 { return 50 + 100*s }, true},
		"a long but steady wait":    {func(float64) float64 { return 5000 }, false},
		"a burst, worked off":       {func(s float64) float64 { return 50 + max(0, 3000-600*math.Abs(s-10)) }, false},
		"prompts that slowly widen": {func(s float64) float64 { return 50 + 10*s }, false},
	} {
		if got := Summarize(rowtable.New(steady(c.ttft)...)).QueueGrows; got != c.grows {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestARunIsHopelessOnlyOnceItCannotPass(t *testing.T) {
	for _, text := range []string{"ttft.p95<1s", "ttft.max<1s", "e2e.p50<1s", "tok_s.p5>10", "errors<2%", "class=a:ttft.p90<1s"} {
		o, err := ParseObjective(text)
		if err != nil {
			t.Fatal(err)
		}
		rows, objectives := steady(func(float64) float64 { return 1 }), []Objective{o}
		for i := 0; i < len(rows); i += 2 {
			rows[i].Class = "a"
		}
		budget, spare := NewBudget(objectives, slices.Values(rows), 1), 0
		for _, r := range rows {
			r.Result = result.Failed
			met, hopeless := Judge(objectives, rowtable.New(rows...), 1).Met, budget.Spend(r)
			if hopeless && met {
				t.Errorf("%s was given up while it could be met", text)
			}
			if hopeless {
				break
			} else if !met {
				spare++
			}
		}
		if spare > 4 {
			t.Errorf("%s went on for %d requests after it was lost", text, spare)
		}
	}
}

func TestTheWaitForAStepIsInsideTheServer(t *testing.T) {
	seen := result.Server{Requests: new(200.0), Queue: new(20.0), Prefill: new(50.0), TTFT: new(265.0)}
	r := Run(result.Contract{}, rowtable.New(steady(func(float64) float64 { return 270 })...), nil, Evidence{Server: seen})
	if a := r.Attribution; *a.Outside != 5 || *a.Intake != 195 || strings.Contains(strings.Join(r.Warnings, ""), "outside the engine") {
		t.Errorf("got %v ms outside, %v in the intake, and %q", *a.Outside, *a.Intake, r.Warnings)
	}
}

func TestTTFTIsSplitHoweverTheEngineCountsSeveralReplies(t *testing.T) {
	rows := steady(func(float64) float64 { return 100 })
	for _, r := range rows[:100] {
		r.Replies, r.TTFT = 3, new(200.0)
	}
	for requests, mean := range map[float64]float64{200: 150, 400: 175} {
		seen := result.Server{Requests: &requests, Queue: new(20.0), Prefill: new(120.0)}
		if a := Run(result.Contract{}, rowtable.New(rows...), nil, Evidence{Server: seen}).Attribution; a == nil || *a.Outside != mean-140 {
			t.Errorf("with %v requests: got %+v", requests, a)
		}
	}
}
