package evaluate

import (
	"iter"
	"sync"

	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

// Budget counts misses during a run, to tell when an objective can no longer be
// met however well the remaining requests go. It is safe for concurrent use.
type Budget struct {
	mu         sync.Mutex
	objectives []Objective
	left       []float64
}

// NewBudget allows each objective the misses that its statistic does, were all
// the rows to be covered. One that no count decides allows any number.
func NewBudget(objectives []Objective, rows iter.Seq[*result.Row], repeats int) *Budget {
	b := &Budget{}
	var shares []float64
	for _, o := range objectives {
		if share, counted := o.allowedMisses(); counted {
			b.objectives = append(b.objectives, o)
			shares = append(shares, share)
		}
	}
	covered := make([]int, len(shares))
	for r := range rows {
		for i, o := range b.objectives {
			if r.Result != result.Skipped && o.covers(r) {
				covered[i] += repeats
			}
		}
	}
	for i, share := range shares {
		// One more, for the interpolation between two ranks.
		b.left = append(b.left, share*float64(covered[i])+1)
	}
	return b
}

// allowedMisses is the share of requests that can miss the limit while the
// objective is met. There is none for a mean, or for a percentile of gaps.
func (o Objective) allowedMisses() (share float64, counted bool) {
	switch {
	case o.metric == metric.Errors:
		return o.limit, true
	case o.isMean() || o.metric.PerGap:
		return 0, false
	case o.metric.HigherIsBetter:
		return o.percentile / 100, true
	default:
		return 1 - o.percentile/100, true
	}
}

// Spend counts a finished row, and reports whether the run is now hopeless.
func (b *Budget) Spend(r *result.Row) (hopeless bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, o := range b.objectives {
		if !judged(r) || !o.covers(r) {
			continue
		}
		if own := o.values(nil, r); len(own) > 0 && !o.meets(o.statistic(own)) {
			b.left[i]--
		}
		hopeless = hopeless || b.left[i] < 0
	}
	return hopeless
}
