package report

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

func TestEveryFormSaysWhatTheFiguresRestOn(t *testing.T) {
	r := &result.Record{
		Valid:      true,
		Summary:    result.Summary{Scheduled: 32, Completed: 8, Failed: 2, Cancelled: 1, Skipped: 21, Cancels: map[string]int{result.ReasonAsRecorded: 1}},
		Objectives: &result.Objectives{Met: true, Judged: 4, Attainment: new(0.5), Goodput: new(1.0)},
		Server:     result.Server{PeakRunning: new(3.0)},
		Fidelity: result.Fidelity{
			PromptTokens: result.TokenFidelity{Compared: 8, Recorded: 200, Replayed: 200},
			Turns:        result.TurnFidelity{Following: 4, FreshHistory: 4, RecordedHistory: 3},
		},
	}
	r.Contract.Workload.Selection.ScaleLengths, r.Contract.Load.Reset = 2, "verified"
	var text, markdown, page strings.Builder
	d, _ := Run(r, rowtable.New())
	if Verbose(&text, r) != nil || d.Markdown(&markdown) != nil || d.HTML(&page) != nil {
		t.Fatal("cannot render it")
	}
	for _, form := range []string{text.String(), markdown.String(), page.String()} {
		for _, want := range []string{
			"met its objectives, but of 32 requests 2 failed and 21 were skipped.", "of the 4 judged requests", "sampled once a second",
			"200 tokens planned", ", lengths scaled 2x", "7 requests sent back a reply: 4 the fresh one, 3 the recorded one", "verified",
		} {
			if !strings.Contains(form, want) {
				t.Errorf("no %q in the form that begins %.40q", want, form)
			}
		}
	}
}
