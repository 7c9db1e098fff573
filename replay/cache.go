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

	"github.com/tokentape/tokentape/internal/base/stats"
	wording "github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/plan"
)

// unmeasuredAtOnce is few enough not to evict what they have just put in the cache.
const unmeasuredAtOnce = 4

// warmUp also times a cold start.
func (r *run) warmUp(ctx context.Context) error {
	warmups := r.plan.Warmups(r.cfg.Warmup)
	if len(warmups) == 0 {
		return nil
	}
	var later stats.Sample
	failures, err := r.sendUnmeasured(ctx, server.PhaseWarmup, slices.Values(warmups), len(warmups), func(n int, a *server.Answer) {
		latency := plan.Millis(a.Elapsed)
		if a.Events > 0 {
			latency = plan.Millis(a.FirstOutput)
		}
		if n == 0 {
			r.target.coldStart.First = &latency
		} else {
			later.Add(&latency)
		}
	})
	if err != nil {
		return err
	}
	if len(failures) == len(warmups) {
		return fmt.Errorf("all %d warm-up requests failed (%s); check the server's log, or pass --warmup 0 to measure it anyway", len(warmups), failures[0])
	}
	r.target.coldStart.Later = later.Describe().P50
	return nil
}

// prepareCache brings the cache to the declared state. It follows the warm-up,
// so that a reset leaves nothing but what is primed.
func (r *run) prepareCache(ctx context.Context) (err error) {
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

	primers := r.priming.For(r.plan).Requests
	r.primed = 0
	for range primers {
		r.primed++
	}
	failures, err := r.sendUnmeasured(ctx, server.PhasePrime, primers, r.primed, func(int, *server.Answer) {})
	if len(failures) > 0 {
		r.evidence.Invalid = append(r.evidence.Invalid, fmt.Sprintf(
			"%d of %d priming requests failed (%s), so the cache was not %s", len(failures), r.primed, failures[0], r.cfg.Cache))
	}
	return err
}

// planPriming also says how the primed cache may differ from the steady state.
func (r *run) planPriming() {
	defer r.log.Follow(func() string { return "working out what to prime" })()
	scope := r.cfg.primingScope()
	scope.IgnorePast = r.shared != nil && r.shared.PrimedFor == nil
	r.priming = r.plan.Priming(scope)
	if r.priming.Unbounded {
		r.warnf("the target does not tell its cache's size, so all that came before the window is taken to be still cached, which may flatter it; pass --cache-tokens")
	}
	if r.priming.ColdPasses {
		r.warnf("the target's cache cannot hold what each pass of --loop would find in it, so the later passes start cold, which is harder than the steady state; a longer window needs no loop")
	}
}

// sendUnmeasured sends the first request alone and the rest a few at a time. It
// shows each answer to completed, one at a time, or returns what went wrong with it.
func (r *run) sendUnmeasured(
	ctx context.Context, phase string, requests iter.Seq[*plan.Request], count int, completed func(n int, a *server.Answer),
) (failures []string, err error) {
	if count == 0 {
		return nil, nil
	}
	doing := map[string]string{server.PhaseWarmup: "warming up", server.PhasePrime: "priming the cache"}[phase]
	r.log.Printf("%s with %s", doing, wording.Some(count, "request"))
	var done atomic.Int64
	defer r.log.Follow(func() string { return fmt.Sprintf("%s: %d/%d", doing, done.Load(), count) })()

	var gaveUp atomic.Bool // the server stayed away for one request, so the rest do not wait for it
	var mu sync.Mutex
	senders, sending := errgroup.WithContext(ctx)
	send := func(n int, request *plan.Request) error {
		body, err := request.Build()
		if err != nil {
			return err
		}
		try := r.target.client.Insist
		if gaveUp.Load() {
			try = r.target.client.Send
		}
		answer := try(sending, server.Call{API: request.API, Body: body, Phase: phase, Session: request.SessionID(), Tokens: request.MostOutput()})
		if answer.Passing() {
			gaveUp.Store(true)
		}
		done.Add(1)
		mu.Lock()
		defer mu.Unlock()
		if answer.Outcome == trace.OK {
			completed(n, &answer)
		} else {
			failures = append(failures, answer.Failure())
		}
		return nil
	}

	senders.SetLimit(min(unmeasuredAtOnce, cmp.Or(r.cfg.Concurrency, r.cfg.MaxConcurrency, unmeasuredAtOnce)))
	begun := 0
	for request := range requests {
		n := begun
		begun++
		if n == 0 {
			err = send(n, request)
		} else {
			senders.Go(func() error { return send(n, request) })
		}
		if err != nil || sending.Err() != nil {
			break
		}
	}
	err = cmp.Or(err, senders.Wait(), ctx.Err())
	return failures, err
}
