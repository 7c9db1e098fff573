package run

import (
	"cmp"
	"slices"

	"github.com/tokentape/tokentape/internal/stats"
)

const (
	// A server that is overloaded by some share falls behind by about that share
	// of the time elapsed.
	minOverload    = 0.03
	minBacklogRise = 100 // milliseconds
	minBacklogRows = 20
)

// queueGrows reports whether the wait for a first output rose from each quarter
// of one repeat to the next. A burst that is worked off does not count.
func queueGrows(rows []*Row) bool {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *Row) bool { return r.Result != Completed })
	if len(rows) < minBacklogRows {
		return false
	}
	slices.SortStableFunc(rows, func(a, b *Row) int { return cmp.Compare(a.Scheduled, b.Scheduled) })
	// Without streams only the whole latency shows the wait.
	streamed := slices.DeleteFunc(slices.Clone(rows), func(r *Row) bool { return r.TTFT == nil })
	wait := func(r *Row) *float64 { return r.FromSchedule(r.E2E) }
	if 2*len(streamed) >= len(rows) {
		rows, wait = streamed, func(r *Row) *float64 { return r.FromSchedule(r.TTFT) }
	}

	var waits, times [4]float64
	for q := range waits {
		quarter := rows[q*len(rows)/4 : (q+1)*len(rows)/4]
		var sample stats.Sample
		for _, r := range quarter {
			sample.Add(wait(r))
		}
		waits[q], times[q] = *sample.Describe().P50, quarter[len(quarter)/2].Scheduled
	}
	rise := waits[3] - waits[0]
	// Requests that are all due at once queue by design.
	return times[3] > times[0] && slices.IsSorted(waits[1:]) && rise > max(minBacklogRise, waits[0], minOverload*(times[3]-times[0]))
}
