package plan

import (
	"cmp"
	"iter"
	"time"

	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/workload"
)

// Warm-up is for compiled kernels and open connections, which a few tokens reach.
const warmupOutput = 16

// Warmups are the first requests of the run, under a salt of their own. A short
// run's are repeated.
func (p *Plan) Warmups(count int) []*Request {
	var warmups []*Request
	for r := range p.All {
		if len(warmups) == count {
			break
		}
		if r.Skipped() {
			continue
		}
		w := &Request{Item: r.Item, Variant: workload.Variant{Shared: ^p.Salt, Private: ^p.Salt}, plan: p, warmup: true}
		w.fit()
		if !w.Skipped() {
			w.Output = min(cmp.Or(w.Output, warmupOutput), warmupOutput)
			warmups = append(warmups, w)
		}
	}
	for i := 0; i < len(warmups) && len(warmups) < count; i++ {
		warmups = append(warmups, warmups[i])
	}
	return warmups
}

// Primers yields one-token requests that put in the cache what a warm or hot run
// declares to be there, each prefix once. If until is set, they serve only the
// requests that are due by then.
func (p *Plan) Primers(until time.Duration) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		if p.Cache != CacheWarm && p.Cache != CacheHot {
			return
		}
		var covered keyset.Set
		for r := range p.All {
			if r.Skipped() || until > 0 && r.Due > until {
				continue
			}
			primer := r.primer()
			if primer == nil {
				continue
			}
			path := primer.Steps().Kept()
			if covered.Has(path[len(path)-1].Key) {
				continue
			}
			for _, step := range path {
				covered.Add(step.Key)
			}
			if !yield(primer) {
				return
			}
		}
	}
}

// primer is the part of a request that is cached at the start, or nil if none is.
func (r *Request) primer() *Request {
	p, v := r.plan, r.Variant
	if p.Cache == CacheWarm {
		v = r.SteadyState(v, p.SessionMode != SessionsUnique, r.ParentItem == workload.None)
		if r.Variant.Cut {
			v.Keep = min(v.Keep, r.Variant.Keep)
		}
		if v.Keep < p.Target.Block() || r.Text && !r.Markable {
			return nil
		}
	}
	return &Request{Item: r.Item, Variant: v, Output: 1, plan: p}
}
