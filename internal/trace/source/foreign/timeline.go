package foreign

import (
	"cmp"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
)

// A timeline gives times to rows that have a timestamp, a delay after their session's last turn,
// or neither. Whether a file has times at all can show late, so its first records wait.
type timeline struct {
	file    *File
	clock   string
	waiting []*format.Record
	last    map[string]int64 // arrival, by session
	stamped bool
	begun   int
}

// mostWaiting is how many records may come before a file's first time.
const mostWaiting = 1024

func newTimeline(f *File) *timeline {
	t, then := &timeline{file: f, last: map[string]int64{}}, f.atEnd
	f.atEnd = func() error {
		if err := t.settle(cmp.Or(t.clock, trace.ClockNone)); err != nil || then == nil {
			return err
		}
		return then()
	}
	return t
}

func (t *timeline) add(r *row, rec *format.Record) error {
	stamped, delayed := r.given("timestamp"), r.given("delay")
	var stamp, delay int64
	if stamped {
		stamp = r.offset("timestamp", time.Millisecond)
	} else if delayed {
		delay = r.offset("delay", time.Millisecond)
	}
	_, continues := t.last[rec.Session]
	if t.stamped && !stamped && !delayed && !continues {
		r.need("timestamp")
	}
	if err := r.outermost().err; err != nil {
		return err
	}
	if t.clock == "" && !stamped && !delayed && len(t.waiting) < mostWaiting {
		t.waiting = append(t.waiting, rec)
		return nil
	}
	clock := trace.ClockNone
	if stamped || delayed {
		clock = trace.ClockRelative
	}
	if err := t.settle(cmp.Or(t.clock, clock)); err != nil {
		return err
	}
	switch {
	case t.clock != clock && clock == trace.ClockRelative:
		t.file.note("the times of %d rows are left out, since over a thousand rows before them have none")
	case stamped:
		t.stamped = true
		return t.emit(rec, stamp)
	case delayed:
		t.file.note("%d turns have a delay, which counts from the end of the turn before; --pacing causal keeps to that")
	case continues && t.clock == trace.ClockRelative:
		t.file.note("%d turns have no time or delay, and arrive with the turn before; --pacing causal sends each after the last")
	}
	return t.follow(rec, delay)
}

func (t *timeline) settle(clock string) error {
	waiting := t.waiting
	t.clock, t.waiting = clock, nil
	for _, rec := range waiting {
		if err := t.follow(rec, 0); err != nil {
			return err
		}
	}
	return nil
}

// follow places a record that has no time of its own.
func (t *timeline) follow(rec *format.Record, delay int64) error {
	last, continues := t.last[rec.Session]
	switch {
	case t.clock == trace.ClockNone && continues:
		return t.emit(rec, last+turnSpacing)
	case t.clock == trace.ClockNone:
		t.begun++
		return t.emit(rec, int64(t.begun-1))
	case !continues:
		t.file.note("%d sessions have no time for their start, and all begin at once; --max-concurrency spreads them")
	}
	return t.emit(rec, min(last+delay, maxMicros))
}

func (t *timeline) emit(rec *format.Record, arrival int64) error {
	if rec.Clock, rec.Arrival = t.clock, arrival; rec.Session != "" {
		t.last[rec.Session] = arrival
	}
	return t.file.add(&row{}, rec)
}
