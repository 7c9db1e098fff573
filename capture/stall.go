package capture

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A client has stalled if it keeps us waiting this long, and moves fewer bytes than this.
const (
	stallPatience = 10 * time.Second
	stallBytes    = 1 << 10
)

// A clientLink shows others whether an exchange waits for its client. It reads no
// clock, since every piece of every stream passes through it.
type clientLink struct {
	waits atomic.Int32 // reads and writes under way
	moved atomic.Int64 // bytes

	// What the roll saw when it last found the client moving, under its lock.
	movedThen int64
	then      time.Time
}

func (l *clientLink) beginWait() { l.waits.Add(1) }

func (l *clientLink) endWait(moved int) {
	l.moved.Add(int64(moved))
	l.waits.Add(-1)
}

func (l *clientLink) stalledFor(now time.Time) time.Duration {
	if moved := l.moved.Load(); l.then.IsZero() || l.waits.Load() == 0 || moved-l.movedThen >= stallBytes {
		l.movedThen, l.then = moved, now
	}
	return now.Sub(l.then)
}

// A roll holds the exchanges that are open, but for WebSockets.
type roll struct {
	patience time.Duration

	mu     sync.Mutex
	open   map[*exchange]struct{}
	called time.Time
}

func (r *roll) enter(x *exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[x] = struct{}{}
}

func (r *roll) leave(x *exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, x)
}

// call shows a function the exchanges that have stalled, which cannot end meanwhile,
// and counts the others. It takes a series of calls to find a stall.
func (r *roll) call(stalled func(*exchange)) (moving int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	afresh := now.Sub(r.called) > r.patience/2 // nothing is known of the time between
	r.called = now
	for x := range r.open {
		if afresh {
			x.link.then = time.Time{}
		}
		if x.link.stalledFor(now) >= r.patience {
			stalled(x)
		} else {
			moving++
		}
	}
	return moving
}

// HangUpStalled ends the requests whose clients have neither sent nor taken a
// kilobyte in ten seconds of waiting, and returns how many others are open. Call it a
// few times a second while an http.Server shuts down, which would wait for them for good.
func (p *Proxy) HangUpStalled() (open int) {
	return p.roll.call(func(x *exchange) {
		p.notices.warnThrottled("hanging up on clients that have stalled")
		client, past := http.NewResponseController(x.ResponseWriter), time.Unix(1, 0)
		_ = client.SetReadDeadline(past) // a server that has no deadlines must close the connection itself
		_ = client.SetWriteDeadline(past)
	})
}

// awaitAdmitted waits for the requests being recorded. One whose client has stalled
// is given up as a record, and still relayed.
func (p *Proxy) awaitAdmitted() {
	done := make(chan struct{})
	go func() {
		p.recording.open.Wait()
		close(done)
	}()
	tick := time.NewTicker(p.roll.patience / 20)
	defer tick.Stop()
	for {
		select {
		case <-done:
			return
		case <-tick.C:
			p.roll.call(func(x *exchange) {
				if a := x.admission; a != nil && a.settle() {
					p.recorder.giveUp(gapOfOne(dropClientStalled, a.arrival))
					p.recording.open.Done()
				}
			})
		}
	}
}
