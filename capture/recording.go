package capture

import (
	"sync"
	"sync/atomic"
	"time"
)

// Why a request was left out on purpose. None of these is a drop.
const (
	skipSampled = "sampled_out"
	skipPaused  = "paused"
	skipEnded   = "ended"
)

const stateRecording = "recording"

// A recording decides, as each request arrives, whether it may be recorded.
type recording struct {
	notices *notices
	paused  func(since time.Time, missed int) // is told when a pause ends in which requests came
	skipped map[string]*atomic.Int64          // by reason
	open    sync.WaitGroup                    // requests admitted and not yet with the recorder

	mu       sync.Mutex // also orders additions to open before end
	state    string     // stateRecording, skipPaused or skipEnded
	pausedAt time.Time
	missed   int // arrivals since then
}

// An admission is settled once: by the end of its request, or by giving up on that.
type admission struct {
	arrival int64
	settled atomic.Bool
}

// settle reports whether the caller came first, and so must call open.Done.
func (a *admission) settle() bool { return a.settled.CompareAndSwap(false, true) }

func newRecording(notices *notices, paused func(since time.Time, missed int)) *recording {
	return &recording{
		notices: notices,
		paused:  paused,
		skipped: map[string]*atomic.Int64{skipSampled: {}, skipPaused: {}, skipEnded: {}},
		state:   stateRecording,
	}
}

// admit returns the reason to skip a request. With none, open counts it.
func (r *recording) admit() (skip string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == stateRecording {
		r.open.Add(1)
		return ""
	}
	r.missed++
	if r.state == skipPaused && time.Since(r.pausedAt) > time.Hour {
		r.notices.warnHourly("recording is still paused", "since", r.pausedAt)
	}
	return r.state
}

func (r *recording) current() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

// enter changes the state, and reports whether it could: the end is final.
func (r *recording) enter(state string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.state == state:
		return true
	case r.state == skipEnded:
		return false
	case state == skipPaused:
		r.pausedAt, r.missed = time.Now(), 0
		r.notices.info("recording paused; requests are still served")
	case state == stateRecording:
		r.notices.info("recording resumed", "paused_at", r.pausedAt, "not_recorded", r.missed)
	}
	if r.state == skipPaused && r.missed > 0 {
		r.paused(r.pausedAt, r.missed)
	}
	r.state = state
	return true
}
