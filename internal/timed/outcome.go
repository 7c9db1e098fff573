package timed

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

// Outcome is how a timed run went.
type Outcome struct {
	Started   time.Time
	Late      time.Duration // if StartAt had passed, so that nothing was sent
	Completed int
	Answers   []Answer // of the greedy requests, in the order of the schedule

	reason  stopReason
	rows    Rows
	rosters []*Roster // one, or one for each pass of an endless run
}

// Answer is a completed request's replies.
type Answer struct {
	*plan.Request
	Choices      []api.Message
	FinishReason string
}

// CutShort reports whether something other than its schedule or its duration ended the run.
func (o *Outcome) CutShort() bool { return o.reason != result.ReasonDuration }

// FileUnsent gives a row to each request that was skipped as planned, or that the
// run did not reach. On a long schedule that takes a while.
func (o *Outcome) FileUnsent() {
	for n, ro := range o.rosters {
		if last := o.fileUnsent(ro); last {
			o.rosters = o.rosters[:n+1]
			return
		}
	}
}

// fileUnsent reports whether the run ended within a roster.
func (o *Outcome) fileUnsent(ro *Roster) (last bool) {
	for i := range ro.entries {
		e := &ro.entries[i]
		if e.done || e.foreign() {
			continue
		}
		j := ro.job(i)
		if !j.Skipped() {
			// An endless run that lasted its time fell short of nothing; one that
			// was stopped, of the pass under way.
			if ro.plan.Schedule.Endless && !o.CutShort() {
				o.rows.Truncate(int(e.row))
				return true
			}
			j.skip(string(o.reason))
			last = true
		}
		j.file(o.rows)
	}
	if last {
		o.rows.Truncate(ro.firstRow + ro.rows)
	}
	return last
}

// Sent is a request as it went out. Replies of this run, in its history and of
// its own, have a stand-in for their text: equal replies have equal ones.
type Sent struct {
	*plan.Request
	Row        int     // workload.None if another shard sent it
	At         float64 // in milliseconds from the start
	Overlapped *bool   // with the turn before it; nil if none was sent
	Reply      *workload.Reply
}

// Elsewhere yields the requests that were other shards' to send.
func (o *Outcome) Elsewhere(yield func(*plan.Request) bool) {
	for _, ro := range o.rosters {
		for i := range ro.entries {
			e := &ro.entries[i]
			if e.foreign() && !e.skipped && !yield(ro.plan.Request(ro.start+i)) {
				return
			}
		}
	}
}

// InSentOrder yields every request that was sent. Those of other shards are
// taken to have left on time.
func (o *Outcome) InSentOrder(yield func(Sent) bool) {
	size := len(o.rosters[0].entries)
	order := make([]int32, 0, len(o.rosters)*size)
	for _, ro := range o.rosters {
		for i := range ro.entries {
			e := &ro.entries[i]
			if e.foreign() && !e.skipped {
				e.wasSent, e.sent = true, plan.Millis(ro.plan.Schedule.Due(ro.start+i))
			}
			if e.wasSent {
				order = append(order, int32(ro.start+i))
			}
		}
	}
	sentAt := func(position int32) float64 { return o.rosters[int(position)/size].entries[int(position)%size].sent }
	slices.SortFunc(order, func(a, b int32) int { return cmp.Compare(sentAt(a), sentAt(b)) })
	for _, position := range order {
		if !yield(o.rosters[int(position)/size].sent(int(position) % size)) {
			return
		}
	}
}

// rounding is the error, in milliseconds, of adding two times cut to microseconds.
const rounding = 0.002

func (ro *Roster) sent(i int) Sent {
	e := &ro.entries[i]
	s := Sent{Request: ro.plan.Request(ro.start + i), Row: int(e.row), At: e.sent}
	s.Variant.Fresh = ro.pastHistory(i)
	if e.after != workload.None && ro.entries[e.after].wasSent {
		s.Overlapped = new(e.sent < ro.entries[e.after].ended-rounding)
	}
	if e.replied {
		s.Reply = new(e.pastReply())
	}
	return s
}
