package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/render/words"
)

const (
	// A smaller share of the requests lies beyond what a p95 looks at.
	fewRequests = 0.05
	// An overlap of fewer milliseconds is rounding.
	leastOverlap = 0.01
)

// noteUntested says what a pass would not show.
func (r *Result) noteUntested(base, next *Side) {
	overlapping, sent := overlaps(next.Rows)
	r.BatchingUntested = !next.recorded && sent > 0 && float64(overlapping) < fewRequests*float64(sent)
	if r.BatchingUntested {
		how := "one at a time"
		if overlapping > 0 {
			how = fmt.Sprintf("one at a time, but for %d of %d", overlapping, sent)
		}
		r.notef("the new side's requests were sent %s, so batching went untested; replay both sides with --concurrency, --rate or --users as high as in production", how)
	}

	a, b := base.replyLength(), next.replyLength()
	if a > 0 && b > 0 && math.Abs(b/a-1) > noticeable {
		r.notef("a reply has %s tokens on average, against the base's %s, so total latency and throughput compare unequal work", words.Number(&b), words.Number(&a))
	}
}

// replyLength is the mean, or zero if it is unknown.
func (s *Side) replyLength() float64 {
	summary := s.Record.Summary
	counted := summary.Completed - summary.WithoutUsage
	if summary.OutputTokens == nil || counted <= 0 {
		return 0
	}
	return float64(*summary.OutputTokens) / float64(counted)
}

// overlaps counts the requests that were sent while another was open.
func overlaps(rows *rowtable.Table) (overlapping, sent int) {
	type open struct {
		repeat   int
		from, to float64
	}
	all := make([]open, 0, rows.Len())
	for row := range rows.Scan(rowtable.WithoutGaps) {
		if row.Sent != nil && row.E2E != nil {
			all = append(all, open{row.Repeat, *row.Sent, *row.Sent + *row.E2E})
		}
	}
	slices.SortFunc(all, func(a, b open) int { return cmp.Or(cmp.Compare(a.repeat, b.repeat), cmp.Compare(a.from, b.from)) })
	var busyUntil float64
	for i, request := range all {
		if i == 0 || request.repeat != all[i-1].repeat {
			busyUntil = request.from
		}
		if request.from+leastOverlap < busyUntil {
			overlapping++
		}
		busyUntil = max(busyUntil, request.to)
	}
	return overlapping, len(all)
}
