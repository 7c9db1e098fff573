package plan

import (
	"cmp"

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
