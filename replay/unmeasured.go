package replay

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	wording "github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/plan"
)

// unmeasuredAtOnce is few enough not to evict what they have just put in the cache.
const unmeasuredAtOnce = 4

// batch is the requests of a phase before the measurement, and what came of them.
type batch struct {
	phase     string
	leeway    int                           // the most prompt tokens to have open, unless one request has more; zero is no limit
	completed func(n int, a *server.Answer) // if set, is shown each answer, one at a time

	sent     int // with the copies for replicas
	failures []string
	spreader server.Spreader
	spread   bool // the spreader was needed

	gaveUp atomic.Bool // a server stayed away for one request, so the rest do not wait for it
	mu     sync.Mutex
}

func (b *batch) send(ctx context.Context, to *server.Client, n int, call server.Call) *server.Answer {
	try := to.Insist
	if b.gaveUp.Load() {
		try = to.Send
	}
	answer := try(ctx, call)
	if answer.Passing() {
		b.gaveUp.Store(true)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sent++
	if answer.Outcome != trace.OK {
		b.failures = append(b.failures, answer.Failure())
	} else if b.completed != nil {
		b.completed(n, &answer)
	}
	return &answer
}

// sendToAll gives a call to every replica: directly if they are named, and else through the router.
func (b *batch) sendToAll(ctx context.Context, target *server.Client, n int, call server.Call, isNew bool) {
	var senders sync.WaitGroup
	for _, replica := range target.Replicas {
		senders.Go(func() { b.send(ctx, replica, n, call) })
	}
	senders.Wait()
	if len(target.Replicas) == 0 {
		b.spread = true
		b.spreader.Send(call.Session, isNew, func(session string) *server.Answer {
			call.Session = session
			return b.send(ctx, target, n, call)
		})
	}
}

// sendUnmeasured sends the first request alone and the rest a few at a time. Nothing
// new starts while one goes to every replica, since later ones build on it.
func (r *run) sendUnmeasured(ctx context.Context, b *batch, requests iter.Seq[*plan.Request], count int) (err error) {
	if count == 0 {
		return nil
	}
	doing := map[string]string{server.PhaseWarmup: "warming up", server.PhasePrime: "priming the cache"}[b.phase]
	r.log.Printf("%s with %s", doing, wording.Some(count, "request"))
	var done atomic.Int64
	defer r.log.Follow(func() string { return fmt.Sprintf("%s: %d/%d", doing, done.Load(), count) })()

	senders, sending := errgroup.WithContext(ctx)
	send := func(n int, request *plan.Request) error {
		body, err := request.Build()
		if err != nil {
			return err
		}
		call := server.Call{API: request.API, Body: body, Phase: b.phase, Session: request.SessionID(), Tokens: request.MostOutput()}
		if request.Reach == plan.Routed {
			b.send(sending, r.target.client, n, call)
		} else {
			b.sendToAll(sending, r.target.client, n, call, request.Reach == plan.Everywhere)
		}
		done.Add(1)
		return nil
	}

	// A router that goes by load uses no more replicas than there are open requests.
	atOnce := max(unmeasuredAtOnce, r.target.replicas)
	senders.SetLimit(min(atOnce, cmp.Or(r.cfg.Concurrency, r.cfg.MaxConcurrency, atOnce)))
	open, begun := semaphore.NewWeighted(int64(b.leeway)), 0
	for request := range requests {
		n := begun
		begun++
		if n == 0 || request.Reach != plan.Routed {
			err = send(n, request)
		} else if tokens := int64(min(request.Cached().Tokens(), b.leeway)); open.Acquire(sending, tokens) == nil {
			senders.Go(func() error {
				defer open.Release(tokens)
				return send(n, request)
			})
		}
		if err != nil || sending.Err() != nil {
			break
		}
	}
	return cmp.Or(err, senders.Wait(), ctx.Err())
}
