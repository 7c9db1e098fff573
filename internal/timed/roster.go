package timed

import (
	"cmp"
	"iter"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// Roster is the little that is kept of every scheduled request; a job is made
// only around its own time. An endless run has a roster for each pass.
type Roster struct {
	Tally plan.Tally

	plan    *plan.Plan
	pace    Pace
	start   int // the schedule's index of the first entry
	entries []entry
	waits   []wait // under causal pacing

	owns           func(*schedule.Item) bool
	firstRow, rows int // of the entries that this process owns

	mu    sync.Mutex
	turns map[int32]*turn
}

// entry refers to others by their place in the roster, or workload.None.
type entry struct {
	row     int32 // in the run's table; none if it is another shard's
	parent  int32 // whose messages it extends
	after   int32 // the nearest request before it in its session that is not skipped
	skipped bool  // as planned
	done    bool  // its row is in the table
	wasSent bool

	sent, ended float64 // as in its row
	heritage
}

// wait links the turns that are released by the end of one request.
type wait struct {
	think        time.Duration // from the end of entry.after
	first, later int32         // the first that waits for this one; the next that waits for the same
}

// NewRoster goes through a plan's requests, and links the turns that depend on each other.
func NewRoster(p *plan.Plan, pace Pace) *Roster { return newRoster(p, pace, 0) }

func newRoster(p *plan.Plan, pace Pace, start int) *Roster {
	transport.AllowPreemption() // an endless run does this while it sends
	ro := &Roster{plan: p, pace: pace, start: start, entries: make([]entry, p.Schedule.Len()), turns: map[int32]*turn{}}
	if pace.Causal {
		ro.waits = make([]wait, len(ro.entries))
	}
	for i := range ro.entries {
		ro.enter(i, p.Request(start+i))
	}
	for i := len(ro.waits) - 1; i >= 0; i-- {
		if e := &ro.entries[i]; ro.Follows(i) && !e.skipped {
			awaited := &ro.waits[e.after]
			ro.waits[i].later, awaited.first = awaited.first, int32(i)
		}
	}
	return ro
}

func (ro *Roster) enter(i int, r *plan.Request) {
	ro.Tally.Add(r)
	place := func(position int) int32 { return int32(max(position-ro.start, workload.None)) }
	e := &ro.entries[i]
	*e = entry{parent: place(r.ParentItem), after: place(r.AfterItem), skipped: r.Skipped()}
	think := r.Think
	if e.after != workload.None && ro.entries[e.after].skipped {
		if ro.pace.Causal { // the time that a skipped turn took still passes
			took := ro.plan.Schedule.Item(r.AfterItem).Duration()
			think += ro.waits[e.after].think + time.Duration(float64(took)/cmp.Or(ro.pace.Speed, 1))
		}
		e.after = ro.entries[e.after].after
	}
	if ro.pace.Causal {
		ro.waits[i] = wait{think, workload.None, workload.None}
	}
	if ro.pace.FreshHistory && !e.skipped && e.parent != workload.None {
		e.inherit(&ro.entries[e.parent].heritage, r)
	}
}

// nextPass returns the roster that follows this one in an endless run.
func (ro *Roster) nextPass() *Roster {
	next := newRoster(ro.plan, ro.pace, ro.start+len(ro.entries))
	next.Number(ro.firstRow+ro.rows, ro.owns)
	return next
}

// Skipped reports whether the plan skips the request at a position in its schedule.
func (ro *Roster) Skipped(position int) bool { return ro.entries[position-ro.start].skipped }

// Follows reports whether an entry is sent when another ends, and not by the clock.
func (ro *Roster) Follows(i int) bool { return ro.waits != nil && ro.entries[i].after != workload.None }

// Followers yields the entries that wait for one, each with its think time.
func (ro *Roster) Followers(i int) iter.Seq2[int, time.Duration] {
	return func(yield func(int, time.Duration) bool) {
		if ro.waits == nil {
			return
		}
		for f := ro.waits[i].first; f != workload.None && yield(int(f), ro.waits[f].think); {
			f = ro.waits[f].later
		}
	}
}

// Number gives rows, from a first one on, to the requests that this process owns,
// and returns how many they are. If owns is nil, it owns all.
func (ro *Roster) Number(firstRow int, owns func(*schedule.Item) bool) (rows int) {
	ro.firstRow, ro.owns = firstRow, owns
	for i := range ro.entries {
		ro.entries[i].row = workload.None
		if owns == nil || owns(ro.plan.Schedule.Item(ro.start+i)) {
			ro.entries[i].row = int32(firstRow + ro.rows)
			ro.rows++
		}
	}
	return ro.rows
}

func (e *entry) foreign() bool { return e.row == workload.None }
