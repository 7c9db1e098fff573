package replay

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate"
	wording "github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

const (
	// Warm-up is for compiled kernels and open connections, which a few tokens reach.
	warmupOutput = 16
	// Few enough not to evict what they have just put in the cache.
	unmeasuredAtOnce = 4
)

// warmUp also times a cold start.
func (r *replayer) warmUp(ctx context.Context) error {
	warmups := r.warmups()
	failures, err := r.sendUnmeasured(ctx, server.PhaseWarmup, slices.Values(warmups), len(warmups))
	if err != nil {
		return err
	}
	if len(failures) > 0 && len(failures) == len(warmups) {
		return fmt.Errorf("all %d warm-up requests failed (%s); check the server's log, or pass --warmup 0 to measure it anyway", len(warmups), failures[0])
	}
	var later stats.Sample
	for i, w := range warmups {
		switch latency := cmp.Or(w.row.TTFT, w.row.E2E); {
		case w.row.Result != result.Completed:
		case i == 0:
			r.evidence.ColdStart.First = latency
		default:
			later.Add(latency)
		}
	}
	r.evidence.ColdStart.Later = later.Describe().P50
	return nil
}

// prepareCache brings the cache to the declared state. It follows the warm-up,
// so that a reset leaves nothing but what is primed.
func (r *replayer) prepareCache(ctx context.Context) (err error) {
	if r.cfg.ResetCache {
		if r.reset, err = r.target.probers[0].Reset(ctx, r.target.info); err != nil {
			return err
		}
		if r.reset == server.ResetVerified {
			r.log.Printf("the cache reset is verified: prompts that were cached now miss")
		} else {
			r.warnf("the cache reset is %s: the target reported no hits to check it by", r.reset)
		}
	}

	r.primed = 0
	for range r.primers {
		r.primed++
	}
	failures, err := r.sendUnmeasured(ctx, server.PhasePrime, r.primers, r.primed)
	if len(failures) > 0 {
		r.evidence.Invalid = append(r.evidence.Invalid, fmt.Sprintf(
			"%d of %d priming requests failed (%s), so the cache was not %s", len(failures), r.primed, failures[0], r.cfg.Cache))
	}
	return err
}

// warmups are the first requests of the run, under a salt of their own. A short
// run's are repeated.
func (r *replayer) warmups() []*job {
	var warmups []*job
	for j := range r.planned {
		if len(warmups) == r.cfg.Warmup {
			break
		}
		w := &job{Item: j.Item, variant: workload.Variant{Shared: ^r.salt, Private: ^r.salt}}
		if j.skipped() {
			continue
		}
		if r.fit(w); !w.skipped() {
			w.output = min(cmp.Or(w.output, warmupOutput), warmupOutput)
			warmups = append(warmups, w)
		}
	}
	for i := 0; i < len(warmups) && len(warmups) < r.cfg.Warmup; i++ {
		w := warmups[i]
		warmups = append(warmups, &job{Item: w.Item, variant: w.variant, output: w.output})
	}
	return warmups
}

// primers yields one-token requests that put in the cache what a warm or hot run
// declares to be there, each prefix once.
func (r *replayer) primers(yield func(*job) bool) {
	if r.cfg.Cache != cacheWarm && r.cfg.Cache != cacheHot {
		return
	}
	var covered keyset.Set
	for j := range r.planned {
		// Under causal pacing a turn can leave before its recorded time.
		if j.skipped() || r.cfg.Duration > 0 && j.Due > r.cfg.Duration && r.cfg.Pacing != pacingCausal {
			continue
		}
		v := j.variant
		if r.cfg.Cache == cacheWarm {
			v = j.SteadyState(v, r.cfg.SessionMode != sessionsUnique, j.ParentItem == workload.None)
			if j.variant.Cut {
				v.Keep = min(v.Keep, j.variant.Keep)
			}
			if v.Keep < r.blockSize() || j.Text && !j.Markable {
				continue
			}
		}
		path := j.Path(v).Kept()
		if covered.Has(path[len(path)-1].Key) {
			continue
		}
		for _, step := range path {
			covered.Add(step.Key)
		}
		if !yield(&job{Item: j.Item, variant: v, output: 1}) {
			return
		}
	}
}

// sendUnmeasured sends the first job alone and the rest a few at a time, and returns the errors of those that failed.
func (r *replayer) sendUnmeasured(ctx context.Context, phase string, jobs iter.Seq[*job], count int) (failures []string, err error) {
	if count == 0 {
		return nil, nil
	}
	doing := map[string]string{server.PhaseWarmup: "warming up", server.PhasePrime: "priming the cache"}[phase]
	r.log.Printf("%s with %s", doing, wording.Some(count, "request"))
	var done atomic.Int64
	stop := r.log.Follow(func() string { return fmt.Sprintf("%s: %d/%d", doing, done.Load(), count) })
	defer stop()

	var mu sync.Mutex
	senders, sending := errgroup.WithContext(ctx)
	senders.SetLimit(min(unmeasuredAtOnce, cmp.Or(r.cfg.Concurrency, r.cfg.MaxConcurrency, unmeasuredAtOnce)))
	firstDone := make(chan struct{})
	begun := 0
	for j := range jobs {
		first := begun == 0
		if begun++; begun == 2 {
			<-firstDone
		}
		if sending.Err() != nil {
			break
		}
		senders.Go(func() error {
			if first {
				defer close(firstDone)
			}
			body, err := r.build(j)
			if err != nil {
				return err
			}
			call := r.call(j, phase, body)
			if phase == server.PhaseWarmup {
				call.Session = fmt.Sprintf("%016x", mix.Of(^r.salt, j.Session.Key))
			}
			answer := r.target.client.Send(sending, call)
			done.Add(1)
			j.record(&answer, answer.Sent)
			if answer.Outcome != trace.OK {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, j.row.Error)
			}
			return nil
		})
	}
	return failures, cmp.Or(senders.Wait(), ctx.Err())
}

func (r *replayer) blockSize() int { return cmp.Or(r.target.block, evaluate.DefaultBlockSize) }
