package evaluate

import (
	"iter"
	"sync"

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
// the rows to be covered. Means and ITL, which no count decides, allow any number.
func NewBudget(objectives []Objective, rows iter.Seq[*result.Row], repeats int) *Budget {
	b := &Budget{}
	var shares []float64
	for _, o := range objectives {
		var share float64
		switch {
		case o.metric == "errors":
			share = o.limit
		case o.percentile < 0 || o.metric == "itl":
			continue
		case o.metric == "tok_s":
			share = o.percentile / 100
		default:
			share = 1 - o.percentile/100
		}
		b.objectives, shares = append(b.objectives, o), append(shares, share)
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
