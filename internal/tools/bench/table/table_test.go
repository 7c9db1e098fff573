package table

import (
	"encoding/json"
	"strings"
	"testing"
)

func figure(program string, values ...float64) *Figure {
	f := &Figure{Program: program}
	for _, v := range values {
		f.Add(v)
	}
	return f
}

func over(f *Figure) *Figure {
	f.Over = true
	return f
}

func TestJudge(t *testing.T) {
	tenth := Target{Limit: 0.1, Of: []string{"a", "b"}}
	for name, c := range map[string]struct {
		ours    *Figure
		peers   []*Figure
		targets []Target
		either  bool
		want    Verdict
	}{
		"no target":                {ours: figure("", 1)},
		"no figure":                {ours: figure(""), targets: []Target{{Limit: 1}}, want: Open},
		"at the limit":             {ours: figure("", 1), targets: []Target{{Limit: 1}}, want: Met},
		"the median, not the best": {ours: figure("", 3, 0.5, 1.1), targets: []Target{{Limit: 1}}, want: Missed},
		"a floor met":              {ours: figure("", 201), targets: []Target{{Limit: 200, AtLeast: true}}, want: Met},
		"a floor missed":           {ours: figure("", 199), targets: []Target{{Limit: 200, AtLeast: true}}, want: Missed},
		"ours only a bound":        {ours: over(figure("", 1)), targets: []Target{{Limit: 2}}, want: Open},
		"every peer beaten":        {ours: figure("", 1), peers: []*Figure{figure("a", 10), figure("b", 50)}, targets: []Target{tenth}, want: Met},
		"the best peer decides":    {ours: figure("", 1), peers: []*Figure{figure("a", 50), figure("b", 9)}, targets: []Target{tenth}, want: Missed},
		"an absent peer might win": {ours: figure("", 1), peers: []*Figure{figure("a", 50)}, targets: []Target{tenth}, want: Open},
		"but cannot undo a miss":   {ours: figure("", 1), peers: []*Figure{figure("a", 5)}, targets: []Target{tenth}, want: Missed},
		"a peer below zero":        {ours: figure("", 1), peers: []*Figure{figure("a", -5), figure("b", 50)}, targets: []Target{tenth}, want: Open},
		"a bound that is enough":   {ours: figure("", 1), peers: []*Figure{over(figure("a", 10)), figure("b", 50)}, targets: []Target{tenth}, want: Met},
		"a bound that is not":      {ours: figure("", 1), peers: []*Figure{over(figure("a", 5)), figure("b", 50)}, targets: []Target{tenth}, want: Open},
		"both are needed":          {ours: figure("", 2), targets: []Target{{Limit: 1}, {Limit: 3}}, want: Missed},
		"either is enough":         {ours: figure("", 2), targets: []Target{{Limit: 1}, {Limit: 3}}, either: true, want: Met},
		"either, with one unknown": {ours: figure("", 2), targets: []Target{{Limit: 1}, tenth}, either: true, want: Open},
	} {
		row := Row{Ours: *c.ours, Peers: c.peers, Targets: c.targets, Either: c.either}
		if row.Judge(); row.Verdict != c.want {
			t.Errorf("%s: %q, want %q", name, row.Verdict, c.want)
		}
	}
}

func TestMarkdownSaysWhatIsMissing(t *testing.T) {
	row := &Row{Name: "Start", Unit: "s", Ours: *figure("", 0.12345), Targets: []Target{{Limit: 2}, {Limit: 0.05, Of: []string{"a", "b"}}}}
	row.Peers = []*Figure{over(figure("a", 1234.5)), {Program: "b", Missing: "failed: x|y"}}
	row.Ours.Remark("cold")
	row.Ours.Remark("1 of 3 runs")
	row.Judge()
	want := `| Start | 0.123 s (cold; 1 of 3 runs) | a: over 1,235 s<br>b: failed: x\|y | under 0.0001× a | ≤ 2 s (met), and ≤ 0.05× the best peer | open |` + "\n"
	if got := Markdown([]*Row{row}); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestPartsAccumulate(t *testing.T) {
	var r Results
	put := func(p Part, ours float64, peers ...*Figure) *Row {
		t.Helper()
		text, _ := json.Marshal(r) // as between two runs
		if r = (Results{}); json.Unmarshal(text, &r) != nil {
			t.Fatalf("cannot read %s", text)
		}
		p.Rows = []*Row{{Name: p.Measure, Ours: *figure("", ours), Peers: peers, Targets: []Target{{Limit: 2, Of: []string{"a"}}}}}
		r.Put(p, []string{"first", "second"})
		return p.Rows[0]
	}
	put(Part{Measure: "second", Build: "x"}, 1)
	put(Part{Measure: "first", Build: "x", Busy: true}, 30, figure("a", 10))
	row := put(Part{Measure: "first", Build: "y"}, 15, &Figure{Program: "a", Missing: NotRun})
	if len(r.Parts) != 2 || r.Parts[0].Measure != "first" || row.Verdict != Met {
		t.Errorf("got\n%s", r.Markdown())
	}
	caveats := []string{"2 builds", "earlier run than tokentape: a in `first`", "busy with other work before `first`"}
	for _, caveat := range caveats {
		if !strings.Contains(r.Markdown(), caveat) {
			t.Errorf("no %q in\n%s", caveat, r.Markdown())
		}
	}

	row = put(Part{Measure: "first", Build: "x"}, 15, &Figure{Program: "a", Missing: "failed"})
	for _, caveat := range caveats {
		if row.Verdict != Open || strings.Contains(r.Markdown(), caveat) {
			t.Errorf("after the peer failed, want an open row without %q:\n%s", caveat, r.Markdown())
		}
	}
}
