package run

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestObjectivesCountFailuresAsMissesAndAddTheLag(t *testing.T) {
	rows := []*Row{
		completed(100), completed(200), completed(300), completed(300),
		ended(Failed, "timeout"), ended(Cancelled, ReasonAsRecorded), {Result: Skipped, Error: ReasonTooLong},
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
		"tok_s.p50>100":             {true, new(150.0)},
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
		got, v := want, Judge([]Objective{o}, rows, 1).Each[0]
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
