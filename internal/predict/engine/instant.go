package engine

import (
	"context"

	"github.com/tokentape/tokentape/internal/cachemodel"
)

// Instant serves each job at once, in order, so that only the caches decide what comes of it.
func Instant(ctx context.Context, t *Traffic, d Deployment, done func(*Outcome)) error {
	router, caches := d.caches()
	var prompt cachemodel.Prompt
	for i := range t.Jobs {
		job := &t.Jobs[i]
		if i%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if t.late(job.Due) {
			break
		}
		prompt = t.Prompts.Prompt(job.Prompt, prompt)
		o := Outcome{Job: i, Replica: router.Route(prompt, job.Session)}
		cache := caches[o.Replica]
		hit, loaded, lease := cache.Start(prompt)
		if !job.Recompute {
			o.Cached, o.Loaded = hit, loaded
		}
		cache.Grow(lease, job.computed(job.Output))
		prompt = t.Prompts.Prompt(job.History, prompt)
		cache.ReleaseAs(lease, prompt)
		router.Done(o.Replica)
		done(&o)
	}
	return nil
}

func (t *Traffic) late(at float64) bool { return t.Duration > 0 && at > t.Duration.Seconds()*1000 }
