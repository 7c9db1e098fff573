package evaluate

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/replay/result"
)

func TestTheVerdictCountsAllWorkThatWasLostOrUnconfirmed(t *testing.T) {
	failed := func(status int) func(*result.Row) {
		return func(r *result.Row) { r.Result, r.Status = result.Failed, &status }
	}
	ended := func(outcome, reason string) func(*result.Row) {
		return func(r *result.Row) { r.Result, r.Error, r.Status = outcome, reason, nil }
	}
	for name, c := range map[string]struct {
		rows   int // of ten
		change func(*result.Row)
		want   string
	}{
		"forbidden":         {2, failed(403), "unfaithful: the target refused 2 of 10"},
		"not found":         {2, failed(404), "unfaithful: the target refused 2 of 10"},
		"turned away":       {2, failed(429), ""},
		"a server's error":  {2, failed(500), ""},
		"too many open":     {2, ended(result.Skipped, result.ReasonOverload), "unfaithful: 2 of 10 requests could not be sent"},
		"a late shard":      {2, ended(result.Skipped, result.ReasonLate), "unfaithful: 2 of 10 requests could not be sent"},
		"no ports":          {2, ended(result.Skipped, result.ReasonNoPorts), "unfaithful: 2 of 10 requests could not be sent"},
		"time was up":       {2, ended(result.Skipped, result.ReasonDuration), ""},
		"a few guessed":     {2, func(r *result.Row) { r.RecordedOutput, r.OutputEstimated = nil, true }, ""},
		"guessed replies":   {8, func(r *result.Row) { r.RecordedOutput, r.OutputEstimated = nil, true }, "not known to be faithful: most replies lack"},
		"uncounted replies": {8, func(r *result.Row) { r.OutputTokens = nil }, "not known to be faithful: most replies lack"},
		"embeddings":        {10, func(r *result.Row) { r.RecordedOutput, r.OutputTokens, r.PlannedOutput = nil, nil, 0 }, ""},
		"clipped embeddings": {2, func(r *result.Row) {
			r.RecordedOutput, r.OutputTokens, r.PlannedOutput, r.PromptTokens, r.Clipped = nil, nil, 0, new(10), true
		}, "unfaithful: 2 of 10 requests were clipped"},
	} {
		rows := make([]*result.Row, 10)
		for i := range rows {
			rows[i] = rowtest.Completed(1)
			rows[i].PlannedPrompt, rows[i].RecordedPrompt, rows[i].RecordedOutput = 100, new(100), new(3)
			if i < c.rows {
				c.change(rows[i])
			}
		}
		got := FaithfulnessOf(Run(result.Contract{}, rowtable.New(rows...), nil, Evidence{})).Objection()
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}
