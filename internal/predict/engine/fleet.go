package engine

import (
	"container/heap"
	"context"
	"math"

	"github.com/tokentape/tokentape/internal/cachemodel"
)

// Timing is how a run keeps time.
type Timing struct {
	Costs
	Gaps bool // outcomes have the times between their tokens
}

// fleet is a run: the client, the router and the replicas, on one clock.
type fleet struct {
	*Traffic
	Timing
	limits Limits
	router *cachemodel.Router
	done   func(*Outcome)
	work   Work

	replicas []*replica
	events   events
	next     int     // the first job that the clock has not reached
	held     []event // jobs that are due and wait under the cap
	open     int
	prompt   cachemodel.Prompt // of the job in hand
}

// Run plays the traffic, and shows done the outcome of each job that was sent, as it ends.
func Run(ctx context.Context, t *Traffic, d Deployment, timing Timing, done func(*Outcome)) (Work, error) {
	router, caches := d.caches()
	router.TakesTurns = false
	f := &fleet{Traffic: t, Timing: timing, limits: d.Limits, router: router, done: done}
	for _, cache := range caches {
		f.replicas = append(f.replicas, &replica{fleet: f, cache: cache, wakes: never})
	}
	for n := 0; ; n++ {
		if n%4096 == 0 && ctx.Err() != nil {
			return f.work, ctx.Err()
		}
		due := f.nextDue()
		switch {
		case due == never && len(f.events) == 0:
			return f.work, nil
		case due <= f.events.first():
			f.next++
			f.launch(event{at: due, job: f.next - 1}, due)
		default:
			f.handle(f.events.pop())
		}
	}
}

var never = math.Inf(1)

// nextDue is when the clock sends the next job.
func (f *fleet) nextDue() float64 {
	for f.next < len(f.Jobs) && f.Jobs[f.next].Follows {
		f.next++
	}
	if f.next == len(f.Jobs) {
		return never
	}
	return f.Jobs[f.next].Due
}

func (f *fleet) handle(e event) {
	if e.replica == nil {
		f.launch(e, e.at)
	} else if e.at == e.replica.wakes { // or it was woken earlier
		e.replica.wake(e.at)
	}
}

// launch sends a job that is due, if the cap allows.
func (f *fleet) launch(due event, now float64) {
	switch {
	case f.late(now):
		return
	case f.Cap > 0 && f.open >= f.Cap:
		f.held = append(f.held, due)
		return
	case f.Closed:
		due.at = now
	}
	job := &f.Jobs[due.job]
	if len(f.replicas) > 1 {
		f.prompt = f.Prompts.Prompt(job.Prompt, f.prompt)
	}
	f.open++
	s := &sequence{job: job, Outcome: Outcome{Job: due.job, Due: due.at, Sent: now, Replica: f.router.Route(f.prompt, job.Session)}}
	s.arrives = now + f.Outside + f.OutsideToken*float64(job.Tokens+job.Held)
	if job.Computed > 0 {
		s.arrives = now
	}
	f.replicas[s.Replica].enqueue(s)
}

// finish tells the client that a job has ended.
func (f *fleet) finish(s *sequence, now float64) {
	s.End = now
	f.done(&s.Outcome)
	f.router.Done(s.Replica)
	f.open--
	for _, follower := range f.Followers[s.Job] {
		f.events.push(event{at: now + follower.Think, job: follower.Job})
	}
	if len(f.held) > 0 {
		due := f.held[0]
		f.held = f.held[1:]
		f.launch(due, now)
	}
}

// horizon is a time before which no further job can be sent.
func (f *fleet) horizon() float64 {
	if len(f.held) == 0 && len(f.Followers) == 0 {
		return f.nextDue()
	}
	return min(f.nextDue(), f.events.first())
}

// An event is a job that falls due, or else a replica's next decision.
type event struct {
	at      float64
	job     int
	replica *replica
}

// events is a heap with the earliest on top.
type events []event

func (h events) first() float64 {
	if len(h) == 0 {
		return never
	}
	return h[0].at
}

func (h *events) push(e event) { heap.Push(h, e) }
func (h *events) pop() event   { return heap.Pop(h).(event) }

func (h events) Len() int           { return len(h) }
func (h events) Less(a, b int) bool { return h[a].at < h[b].at }
func (h events) Swap(a, b int)      { h[a], h[b] = h[b], h[a] }
func (h *events) Push(e any)        { *h = append(*h, e.(event)) }
func (h *events) Pop() (last any) {
	last, *h = (*h)[len(*h)-1], (*h)[:len(*h)-1]
	return last
}
