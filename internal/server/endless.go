package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tokentape/tokentape/internal/api"
)

// Endless is the outcome of a reply that went on far beyond what was asked for.
const Endless = "endless"

var errEndless = errors.New("the reply does not end")

const (
	// Some gateways cut a token into several events, and a limit may leave out reasoning.
	eventsPerToken = 4
	spareEvents    = 4096
	// unlimitedTokens stands for the length of a reply that has no limit.
	unlimitedTokens = 1 << 16

	maxReplyBytes = 1 << 30

	// briefReply is how long a reply that is not measured may take, once it has begun.
	briefReply = 30 * time.Second
)

// A leash ends a reply that would never end by itself. Silence is the watchdog's matter.
type leash struct {
	events, bytes int
	phase         string
	brief         time.Duration
	timer         *time.Timer
	cancel        context.CancelCauseFunc
}

func (c *Client) newLeash(ctx context.Context, call Call) (context.Context, *leash) {
	l := &leash{
		events: eventsPerToken*cmp.Or(call.Tokens, unlimitedTokens) + spareEvents,
		phase:  call.Phase, brief: min(briefReply, cmp.Or(c.Limits.Idle, briefReply)),
	}
	ctx, l.cancel = context.WithCancelCause(ctx)
	return ctx, l
}

// check is called after each read. The next read then fails if the reply has gone too far.
func (l *leash) check(meter *api.Meter, read int) {
	if l.bytes += read; l.bytes > maxReplyBytes || meter.Beyond(l.events) {
		l.cancel(errEndless)
	}
	// A long prompt can be kept waiting with pings; a probe's cannot.
	begun := meter.Events() > 0 || l.phase == PhaseProbe
	if l.timer == nil && begun && l.phase != PhaseMeasure && l.phase != "" {
		l.timer = time.AfterFunc(l.brief, func() { l.cancel(errEndless) })
	}
}

func (l *leash) release() {
	if l.timer != nil {
		l.timer.Stop()
	}
	l.cancel(context.Canceled)
}
