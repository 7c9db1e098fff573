package evaluate

import (
	"cmp"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

const (
	// A server that is overloaded by some share falls behind by about that share
	// of the time elapsed.
	minOverload    = 0.03
	minBacklogRise = 100 // milliseconds
	minBacklogRows = 20
)

// waited is how long after its time a request had its first output.
type waited struct{ scheduled, wait float64 }

// queueGrows reports whether the wait kept rising in at least half of the repeats.
func queueGrows(rows *rowtable.Table, repeats []totals) bool {
	waits := make([][]waited, len(repeats))
	for i, t := range repeats {
		waits[i] = make([]waited, 0, t.completed)
	}
	for r := range rows.Scan(rowtable.WithoutGaps) {
		t, latency := &repeats[r.Repeat], r.TTFT
		if 2*t.streamed < t.completed {
			latency = r.E2E // without streams only the whole latency shows the wait
		}
		if r.Result == result.Completed && latency != nil && t.completed >= minBacklogRows {
			waits[r.Repeat] = append(waits[r.Repeat], waited{r.Scheduled, *r.FromSchedule(latency)})
		}
	}
	growing := 0
	for _, repeat := range waits {
		if rises(repeat) {
			growing++
		}
	}
	return growing > 0 && 2*growing >= len(repeats)
}

// rises reports whether the wait rose from each quarter of one repeat to the
// next. A burst that is worked off does not count.
func rises(requests []waited) bool {
	var waits, times [4]float64
	if len(requests) < len(waits) {
		return false
	}
	slices.SortStableFunc(requests, func(a, b waited) int { return cmp.Compare(a.scheduled, b.scheduled) })
	sample := make(stats.Sample, 0, len(requests)/4+1)
	for q := range waits {
		quarter := requests[q*len(requests)/4 : (q+1)*len(requests)/4]
		sample = sample[:0]
		for _, r := range quarter {
			sample = append(sample, r.wait)
		}
		waits[q], times[q] = *sample.Describe().P50, quarter[len(quarter)/2].scheduled
	}
	rise := waits[3] - waits[0]
	// Requests that are all due at once queue by design.
	return times[3] > times[0] && slices.IsSorted(waits[1:]) && rise > max(minBacklogRise, waits[0], minOverload*(times[3]-times[0]))
}
