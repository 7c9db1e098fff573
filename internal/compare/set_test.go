package compare

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/replay/result"
)

func all(t *testing.T, o Options, sides ...*Side) *Set {
	t.Helper()
	s, err := All(sides, o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// paced has 200 requests at 20 a second, with 10 prompt tokens and 10 in the reply.
func paced(name string, ttft, tpot float64) *Side {
	s := evenly(200, 50, func(_ int, r *result.Row) { r.TTFT, r.TPOT, r.E2E = &ttft, &tpot, new(500.0) })
	s.Name = name
	return s
}

func objectives(t *testing.T, texts ...string) (parsed []evaluate.Objective) {
	t.Helper()
	for _, text := range texts {
		o, err := evaluate.ParseObjective(text)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, o)
	}
	return parsed
}

func TestTheVerdictComesFirstAndNamesBothDirections(t *testing.T) {
	s := all(t, Options{Objectives: objectives(t, "ttft.p95<80ms")}, paced("a", 100, 10), paced("b", 56, 32))
	var text, markdown strings.Builder
	if Text(&text, s) != nil || Markdown(&markdown, s) != nil {
		t.Fatal("cannot write the result")
	}
	const want = "TTFT p95 fell by 44%, and TPOT p95 rose by 220%. Goodput is 19.1 requests/s against the base's 0, and only the new side meets the objectives."
	if !strings.HasPrefix(strings.Join(strings.Fields(text.String()), " "), want) {
		t.Errorf("got\n%s", &text)
	}
	if s.Verdict != Pass || strings.Contains(strings.ToLower(text.String()+markdown.String()), "pass") {
		t.Errorf("without a gate, the verdict %s must not be said in\n%s", s.Verdict, &text)
	}
}

func TestEveryNewSideCounts(t *testing.T) {
	base, same, slow := paced("runs/a1", 100, 10), paced("runs/a2", 100, 10), paced("runs/a3", 200, 10)
	o := Options{Gates: gates(t, "ttft.p95>10%")}
	for want, s := range map[string]*Set{
		`["fail","runs/a1",["fail","pass"]]`:   all(t, o, base, slow, same),
		`["fail","runs/a1",["pass","fail"]]`:   all(t, o, base, same, slow),
		`["pass","runs/a1",["pass"],200,true]`: all(t, o, base, same),
	} {
		text, _ := json.Marshal(s)
		if got := gjson.GetBytes(text, "[verdict,base.name,comparisons.#.verdict,pairs,paired]").Raw; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	got := all(t, Options{Objectives: objectives(t, "ttft.p95<80ms")}, base, slow, same, paced("runs/a4", 50, 20)).Headline
	if got != "With a1 as the base, a4 is faster in one way and slower in another; a3 is slower; a2 is not clearly different in latency. The objectives are met only by a4." {
		t.Error(got)
	}
}

func TestTheRunsOwnObjectivesHoldForAllIfTheyAgree(t *testing.T) {
	run := func(texts ...string) *Side {
		s := paced("run", 100, 10)
		s.Record.Objectives = evaluate.Judge(objectives(t, texts...), s.Rows, 1)
		return s
	}
	s := all(t, Options{}, run("ttft.p95<2s", "errors<1%"), run("errors<1%", "ttft.p95 < 2000ms"), run())
	if got := s.Comparisons[1].New.Objectives; got == nil || !got.Met || len(got.Each) != 2 {
		t.Errorf("got %+v", got)
	}
	if s = all(t, Options{}, run("ttft.p95<2s"), run("ttft.p95<1s")); s.Base.Objectives != nil || !strings.Contains(s.Notes[0], "different objectives") {
		t.Errorf("got %+v and %q", s.Base.Objectives, s.Notes)
	}
}

func TestAPriceComesFromTheFlagOrElseTheLabel(t *testing.T) {
	priced := func(label string) *Side {
		s := paced("run", 100, 10)
		s.Record.Contract.Deployment.Labels[priceLabel] = label
		return s
	}
	// 4,000 tokens in 10.45 seconds.
	s := all(t, Options{}, priced("3.6"), priced("NaN"))
	if got := *s.Base.CostPerMillionTokens; math.Abs(got-2.6125) > 1e-9 || s.New.CostPerHour != nil || s.Exploratory || !strings.Contains(s.Notes[0], "has no cost") {
		t.Errorf("got %v, %v and %q", got, s.New.CostPerHour, s.Notes)
	}
	judged(t, priced("1"), priced("1"), Options{CostPerHour: []float64{3.6, 7.2}}, Pass, "a million tokens cost 5.22 against the base's 2.61")
}

func TestOnlyAScoreBeyondItsErrorIsAHeadline(t *testing.T) {
	scored := func(value float64) *Side {
		s := paced("run", 100, 10)
		s.Record.Scores = []result.Score{{Task: "gsm8k", Metric: "exact_match", Value: value, StandardError: new(0.01)}}
		return s
	}
	judged(t, scored(0.8), scored(0.7), Options{}, Pass, "gsm8k exact_match fell from 0.8 to 0.7")
	if r := judged(t, scored(0.8), scored(0.78), Options{}, Pass, ""); strings.Contains(r.Headline, "gsm8k") {
		t.Error(r.Headline)
	}
}
