package report

import (
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

// shownSlowest is how many requests lead each ranking.
const shownSlowest = 5

// A suspect is a request, with what the others did during the time that a metric covers.
type suspect struct {
	index int
	value float64
	row   *result.Row

	from, to  float64 // milliseconds into its repeat
	openFor   float64 // the milliseconds that others were open then, summed
	prefilled float64 // their uncached tokens, each spread evenly over its TTFT
	untold    bool    // some of them have no TTFT or no counts
}

// A ranking holds a metric's slowest requests, and those nearest to two percentiles to set them against.
type ranking struct {
	metric   *metric.Metric
	slowest  []*suspect
	p99, p50 *suspect
}

// rankSlowest takes two passes, and keeps only the requests that are shown.
func rankSlowest(s *result.Summary, rows *rowtable.Table) []*ranking {
	rankings := []*ranking{{metric: metric.TTFT}, {metric: metric.TPOT}, {metric: metric.E2E}}
	cursor := rows.Cursor(rowtable.WithoutGaps)
	for i := range rows.Len() {
		row := cursor.Row(i)
		if row == nil || row.Result != result.Completed || row.Sent == nil || row.E2E == nil {
			continue
		}
		for _, r := range rankings {
			if value, known := r.metric.Read(row); known && (row.TTFT != nil || r.metric == metric.E2E) {
				r.offer(r.metric.In(s), i, value)
			}
		}
	}

	var suspects []*suspect
	for _, r := range rankings {
		for _, one := range append(slices.Clone(r.slowest), r.p99, r.p50) {
			if one == nil {
				continue
			}
			if one.row = rows.Row(one.index); one.row == nil {
				return nil // the table has the error
			}
			one.from, one.to = period(r.metric, one.row)
			suspects = append(suspects, one)
		}
	}
	for i := range rows.Len() {
		if row := cursor.Row(i); row != nil && row.Sent != nil && row.E2E != nil {
			for _, one := range suspects {
				if i != one.index && row.Repeat == one.row.Repeat {
					one.witness(s, row)
				}
			}
		}
	}
	return slices.DeleteFunc(rankings, func(r *ranking) bool { return len(r.slowest) == 0 })
}

func (r *ranking) offer(d *result.Distribution, index int, value float64) {
	at := len(r.slowest)
	for at > 0 && r.slowest[at-1].value < value {
		at--
	}
	if at < shownSlowest {
		r.slowest = slices.Insert(r.slowest, at, &suspect{index: index, value: value})
		r.slowest = r.slowest[:min(len(r.slowest), shownSlowest)]
	}
	nearer := func(best *suspect, target *float64) *suspect {
		if target != nil && (best == nil || math.Abs(value-*target) < math.Abs(best.value-*target)) {
			return &suspect{index: index, value: value}
		}
		return best
	}
	r.p99, r.p50 = nearer(r.p99, d.P99), nearer(r.p50, d.P50)
}

// period is the part of a request that a metric times.
func period(m *metric.Metric, row *result.Row) (from, to float64) {
	switch m {
	case metric.TTFT:
		return *row.Sent, *row.Sent + *row.TTFT
	case metric.TPOT:
		return *row.Sent + *row.TTFT, *row.Sent + *row.E2E
	}
	return *row.Sent, *row.Sent + *row.E2E
}

func (one *suspect) witness(s *result.Summary, other *result.Row) {
	overlap := func(length float64) float64 { return min(one.to, *other.Sent+length) - max(one.from, *other.Sent) }
	open := overlap(*other.E2E)
	if open <= 0 {
		return
	}
	one.openFor += open
	if other.TTFT != nil && overlap(*other.TTFT) <= 0 {
		return
	}
	if work, known := uncachedWork(s, other); known {
		one.prefilled += work.X * overlap(work.Y) / work.Y
	} else {
		one.untold = true
	}
}
