package transport

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"
)

// ErrSilent is the cause with which a Watchdog ends its context.
var ErrSilent = errors.New("the server was silent for too long")

// Limits bound a server's silence, never a reply's length. Zero is no limit.
type Limits struct {
	// FirstByte is the wait for a reply to begin, which holds queueing and prefill.
	FirstByte time.Duration
	// Idle is the wait between later reads.
	Idle time.Duration
}

// Watchdog cancels a request whose server has gone silent. A read only moves the
// deadline, which costs less than setting a timer; the timer finds out when it fires.
type Watchdog struct {
	idle     time.Duration
	began    time.Time
	deadline atomic.Int64 // from began; zero while the clock is stopped
	heard    bool
	timer    *time.Timer
	cancel   context.CancelCauseFunc
}

// Watch returns the context to send a request with, and starts the wait for its
// first byte. Call Stop when the request is over.
func (l Limits) Watch(ctx context.Context) (context.Context, *Watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &Watchdog{idle: l.Idle, began: time.Now(), cancel: cancel}
	w.timer = time.AfterFunc(math.MaxInt64, func() {
		if ctx.Err() == nil {
			w.check()
		}
	})
	if l.FirstByte > 0 {
		w.deadline.Store(int64(l.FirstByte))
		w.timer.Reset(l.FirstByte)
	}
	return ctx, w
}

func (w *Watchdog) check() {
	deadline := time.Duration(w.deadline.Load())
	switch left := deadline - time.Since(w.began); {
	case deadline == 0 && w.idle > 0:
		w.timer.Reset(w.idle) // no deadline that is set from now on can be sooner
	case deadline == 0:
	case left > 0:
		w.timer.Reset(left)
	default:
		w.cancel(ErrSilent)
	}
}

// Heard starts the wait for the next read.
func (w *Watchdog) Heard() {
	if w.idle <= 0 {
		w.Pause()
		return
	}
	now := time.Since(w.began)
	deadline := now + min(w.idle, math.MaxInt64-now) // without overflowing
	w.deadline.Store(int64(deadline))
	if !w.heard {
		w.heard = true
		w.timer.Reset(w.idle) // it may be sooner than the first byte's
	}
}

// Pause stops the clock until Heard, for while we are the ones who are slow.
func (w *Watchdog) Pause() { w.deadline.Store(0) }

// Stop releases the watchdog and cancels its context.
func (w *Watchdog) Stop() {
	w.cancel(context.Canceled)
	w.timer.Stop()
}
