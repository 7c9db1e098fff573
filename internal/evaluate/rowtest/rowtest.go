// Package rowtest makes rows for tests.
package rowtest

import (
	"math/rand/v2"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

// Completed is a streamed request of three tokens, 10 ms apart, the first after ttft milliseconds.
func Completed(ttft float64) *result.Row {
	return &result.Row{
		ID: uuid.New(), Result: result.Completed, Stream: true, Status: new(200), Sent: new(0.0),
		TTFT: &ttft, E2E: new(ttft + 20), TPOT: new(10.0), Gaps: []float32{10, 10},
		PromptTokens: new(100), OutputTokens: new(3), CachedTokens: new(0), PlannedOutput: 3,
	}
}

// Ended is a request that was sent and did not complete.
func Ended(outcome, reason string) *result.Row {
	return &result.Row{Result: outcome, Error: reason, Stream: true, Sent: new(0.0), E2E: new(1.0), PlannedOutput: 3}
}

// Varied is the row at an index of a run of two repeats, with every kind of result.
func Varied(i, gaps int) *result.Row {
	random := rand.New(rand.NewPCG(uint64(i), 1))
	millis := func(mean float64) float64 { return float64(int(1000*mean*random.ExpFloat64())) / 1000 }
	r := Completed(millis(200))
	r.ID, r.Repeat, r.Scheduled = uuid.UUID{byte(i), byte(i >> 8), byte(i >> 16)}, i%2, float64(i)
	r.Sent, r.Wait, r.E2E = new(r.Scheduled+millis(1)), new(millis(1)), new(*r.TTFT)
	r.Gaps = make([]float32, 1+random.IntN(2*gaps))
	for n := range r.Gaps {
		r.Gaps[n] = float32(15 + millis(5))
		*r.E2E += float64(r.Gaps[n])
	}
	r.TPOT, r.OutputTokens, r.PlannedOutput = new((*r.E2E-*r.TTFT)/float64(len(r.Gaps))), new(len(r.Gaps)+1), len(r.Gaps)+1
	r.RecordedPrompt, r.RecordedOutput, r.ObservedCache = new(90+random.IntN(20)), r.OutputTokens, []string{"cold", "warm", ""}[random.IntN(3)]
	switch random.IntN(50) {
	case 0:
		r.Result, r.Error = result.Failed, "timeout"
	case 1:
		r = &result.Row{ID: r.ID, Result: result.Skipped, Error: result.ReasonTooLong}
	}
	return r
}

// Collect returns a copy of every row.
func Collect(t *rowtable.Table) (rows []*result.Row) {
	for _, row := range t.All() {
		rows = append(rows, row)
	}
	return rows
}
