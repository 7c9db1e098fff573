package transport

import (
	"context"
	"errors"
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

// Watchdog cancels a request whose server has gone silent.
type Watchdog struct {
	limits Limits
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

// Watch returns the context to send a request with, and starts the wait for its
// first byte. Call Stop when the request is over.
func (l Limits) Watch(ctx context.Context) (context.Context, *Watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &Watchdog{limits: l, cancel: cancel}
	w.arm(l.FirstByte)
	return ctx, w
}

func (w *Watchdog) arm(limit time.Duration) {
	switch {
	case limit <= 0:
		w.Pause()
	case w.timer == nil:
		w.timer = time.AfterFunc(limit, func() { w.cancel(ErrSilent) })
	default:
		w.timer.Reset(limit)
	}
}

// Heard starts the wait for the next read.
func (w *Watchdog) Heard() { w.arm(w.limits.Idle) }

// Pause stops the clock until Heard, for while we are the ones who are slow.
func (w *Watchdog) Pause() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// Stop releases the watchdog and cancels its context.
func (w *Watchdog) Stop() {
	w.Pause()
	w.cancel(context.Canceled)
}
