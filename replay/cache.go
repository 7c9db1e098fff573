package replay

import (
	"context"
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/workload/plan"
)

// warmUp also times a cold start.
func (r *run) warmUp(ctx context.Context) error {
	warmups := r.plan.Warmups(r.cfg.Warmup)
	if len(warmups) == 0 {
		return nil
	}
	var later stats.Sample
	b := &batch{phase: server.PhaseWarmup, completed: func(n int, a *server.Answer) {
		latency := plan.Millis(a.Elapsed)
		if a.Events > 0 {
			latency = plan.Millis(a.FirstOutput)
		}
		if n == 0 {
			r.target.coldStart.First = &latency
		} else {
			later.Add(&latency)
		}
	}}
	if err := r.sendUnmeasured(ctx, b, slices.Values(warmups), len(warmups)); err != nil {
		return err
	}
	if len(b.failures) == len(warmups) {
		return fmt.Errorf("all %d warm-up requests failed (%s); check the server's log, or pass --warmup 0 to measure it anyway", len(warmups), b.failures[0])
	}
	r.target.coldStart.Later = later.Describe().P50
	return nil
}

// prepareCache brings the cache to the declared state. It follows the warm-up,
// so that a reset leaves nothing but what is primed.
func (r *run) prepareCache(ctx context.Context) (err error) {
	if r.cfg.ResetCache {
		if r.reset, err = r.target.resetCache(ctx); err != nil {
			return err
		}
		switch {
		case r.target.unnamedReplicas():
			r.reset = server.ResetUnverified
			r.warnf("the cache reset may have reached only some of the target's %d replicas; name each with --replica-url", r.target.replicas)
		case r.reset == server.ResetVerified:
			r.log.Printf("the cache reset is verified: prompts that were cached now miss")
		default:
			r.warnf("the cache reset is %s: the target reported no hits to check it by", r.reset)
		}
	}

	primers := r.priming.For(r.plan).Requests
	count := 0
	for range primers {
		count++
	}
	b := &batch{phase: server.PhasePrime, leeway: r.priming.Leeway, spreader: server.Spreader{Replicas: r.target.replicas}}
	err = r.sendUnmeasured(ctx, b, primers, count)
	r.primed = b.sent
	switch replicas := r.target.replicas; {
	case len(b.failures) > 0:
		r.evidence.Invalid = append(r.evidence.Invalid, fmt.Sprintf(
			"%d of %d priming requests failed (%s), so the cache was not %s", len(b.failures), r.primed, b.failures[0], r.cfg.Cache))
	case !b.spread || err != nil:
	case b.spreader.Short > 0:
		r.warnf("a primed prefix reached only %d of the target's %d replicas, as happens when a router follows prefixes or load, so the others start colder; name each with --replica-url", b.spreader.Reached, replicas)
	case b.spreader.Verified > 0:
		r.log.Printf("the priming is verified: it reached all %d replicas through the router", replicas)
	default:
		r.warnf("the target reported no hits to show that priming reached all its %d replicas; name each with --replica-url", replicas)
	}
	return err
}

// planPriming also says how the primed cache may differ from the steady state.
func (r *run) planPriming() {
	defer r.log.Follow(func() string { return "working out what to prime" })()
	scope := r.cfg.primingScope()
	scope.IgnorePast = r.shared != nil && r.shared.PrimedFor == nil
	r.priming = r.plan.Priming(scope).Over(r.target.replicas)
	if r.priming.LeftToRouter {
		r.warnf("one replica's cache is not known to hold every prompt, so a session's own are primed only where the router sends them; they are hot only if it keeps sessions or prefixes together")
	}
	if r.priming.Unbounded {
		r.warnf("the target does not tell its cache's size, so all that came before the window is taken to be still cached, which may flatter it; pass --cache-tokens")
	}
	if r.priming.ColdPasses {
		r.warnf("the target's cache cannot hold what each pass of --loop would find in it, so the later passes start cold, which is harder than the steady state; a longer window needs no loop")
	}
}
