package evaluate

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

func TestObjectivesCountFailuresAsMissesAndAddTheLag(t *testing.T) {
	rows := []*result.Row{
		rowtest.Completed(100), rowtest.Completed(200), rowtest.Completed(300), rowtest.Completed(300),
		rowtest.Ended(result.Failed, "timeout"), rowtest.Ended(result.Cancelled, result.ReasonAsRecorded), {Result: result.Skipped, Error: result.ReasonTooLong},
	}
	rows[0].Class, rows[3].Sent = "chat", new(100.0)
	for text, want := range map[string]struct {
		Met   bool
		Value *float64
	}{
		"ttft.p50<300ms":            {true, new(300.0)},
		"ttft.p75 <= 399ms":         {false, new(400.0)},
		"ttft.p95<1h":               {false, nil},
		"e2e.mean<1h":               {false, nil},
		"tpot.p50<10ms":             {true, new(10.0)},
		"itl.p90<1s":                {false, nil},
		"tok_s.p50>100":             {true, new(100.0)},
		"tok_s.min>1":               {false, new(0.0)},
		"errors<20%":                {true, new(0.2)},
		"errors<0.1":                {false, new(0.2)},
		"class=chat:ttft.max<100ms": {true, new(100.0)},
		"model=none:errors<1%":      {false, nil},
	} {
		o, err := ParseObjective(text)
		if err != nil {
			t.Fatal(err)
		}
		got, v := want, Judge([]Objective{o}, rowtable.New(rows...), 1).Each[0]
		got.Met, got.Value = v.Met, v.Value
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
}

func TestAnObjectiveThatCouldBeMisreadIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "ttft<2s", "ttft.p95<2", "ttft.p95>2s", "ttft.p101<2s", "ttft.p95<-1s", "tok_s.p5<20", "tok_s.p5>NaN",
		"errors<5", "errors<NaN", "errors.p95<1%", "latency.p95<2s",
	} {
		if _, err := ParseObjective(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestAttainmentAndGoodputLeaveOutWhatNoObjectiveJudged(t *testing.T) {
	unstreamed := &result.Row{Result: result.Completed, Sent: new(0.0), E2E: new(5.0)}
	rows := []*result.Row{rowtest.Completed(100), rowtest.Completed(900), unstreamed, unstreamed, unstreamed}
	for _, c := range []struct {
		text string
		rows []*result.Row
		want result.Objectives
	}{
		{"ttft.p50<500ms", rows, result.Objectives{Judged: 2, Attainment: new(0.5), Goodput: new(0.5)}},
		{"e2e.p50<500ms", rows, result.Objectives{Judged: 5, Attainment: new(0.8), Goodput: new(2.0)}},
		{"class=nope:e2e.p50<1s", rows, result.Objectives{}},
		{"ttft.p50<500ms", []*result.Row{rowtest.Completed(100), {Result: result.Failed}}, result.Objectives{Judged: 2, Attainment: new(0.5), Goodput: new(0.5)}},
	} {
		o, _ := ParseObjective(c.text)
		got := Judge([]Objective{o}, rowtable.New(c.rows...), 2)
		if diff := cmp.Diff(c.want, result.Objectives{Judged: got.Judged, Attainment: got.Attainment, Goodput: got.Goodput}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.text, diff)
		}
	}
}

func TestAdviceOnAnObjectiveLeadsWithItsOwnMetric(t *testing.T) {
	for text, want := range map[string]string{
		"ttft<2s": "ttft needs a percentile", "ttft.p95>2s": "ttft takes a ceiling", "tok_s.p5<20": "tok_s takes a floor", "errors.p95<1%": "errors takes no",
	} {
		if _, err := ParseObjective(text); err == nil || !strings.Contains(err.Error(), `": `+want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestTheExampleOfEveryMetricIsAnObjectiveThatAFailureMisses(t *testing.T) {
	for _, m := range metric.ForObjectives() {
		o, err := ParseObjective(m.Example())
		if err != nil {
			t.Fatal(err)
		}
		v := Judge([]Objective{o}, rowtable.New(rowtest.Ended(result.Failed, "timeout")), 1).Each[0]
		if v.Metric != m.Name || v.Covered != 1 || v.Met {
			t.Errorf("%s: got %+v", o, v)
		}
	}
}
