// Package alarm wakes a goroutine on time. Go's own timers are up to a
// millisecond late in an idle process, whose poller sleeps in whole milliseconds.
package alarm

import (
	"context"
	"time"
)

// finalStretch is the part of a wait that a precise timer takes, so that few are in use at once.
const finalStretch = 2 * time.Millisecond

// Clock is safe for concurrent use. A nil Clock uses Go's timers alone.
type Clock struct{ idle chan *preciseTimer }

// NewClock returns a clock that the caller closes.
func NewClock() *Clock { return &Clock{idle: make(chan *preciseTimer, 16)} }

// SleepUntil returns at a time, or within two milliseconds of the context's end.
func (c *Clock) SleepUntil(ctx context.Context, due time.Time) {
	if c != nil {
		if Roughly(ctx, due.Add(-finalStretch)); ctx.Err() == nil && time.Until(due) > 0 {
			c.finish(due)
		}
	}
	Roughly(ctx, due) // if there was no precise timer to be had
}

func (c *Clock) finish(due time.Time) {
	var timer *preciseTimer
	select {
	case timer = <-c.idle:
	default:
		if timer = newPreciseTimer(); timer == nil {
			return
		}
	}
	timer.wait(due)
	select {
	case c.idle <- timer:
	default:
		timer.close()
	}
}

// Close frees the clock's timers once nothing sleeps on it.
func (c *Clock) Close() {
	for c != nil && len(c.idle) > 0 {
		(<-c.idle).close()
	}
}

// Roughly sleeps on Go's timers alone, which cost less.
func Roughly(ctx context.Context, due time.Time) {
	if wait := time.Until(due); wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}
