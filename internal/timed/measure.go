package timed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/timed/alarm"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

const (
	// buildAhead is how many bodies wait, ready, for their deadlines.
	buildAhead = 256
	// lateBuild is how long before its deadline a body is built that had to wait for a reply.
	lateBuild = 10 * time.Millisecond
	// interruptGrace is how long open requests get after a signal, without --grace.
	interruptGrace = 5 * time.Second
	// errorRateFloor is how many requests must finish before their error rate counts.
	errorRateFloor = 20
)

// stopReason ends a run early; it is the reason given in the unfinished rows.
type stopReason string

func (s stopReason) Error() string { return string(s) }

// measurement is the timed part of a run.
type measurement struct {
	Loop
	pace     Pace
	schedule *schedule.Schedule
	clock    *alarm.Clock
	room     bodyRoom
	started  time.Time

	sending  context.Context // ends when no more may be sent
	stop     context.CancelCauseFunc
	open     context.Context // ends when those that are open must be abandoned
	requests sync.WaitGroup

	dispatched chan struct{} // closed when the schedule holds nothing more to send

	// slots is nil without a cap. It holds, for each free slot, since when it is free.
	slots chan time.Time

	inFlight, sent, finished, failed, completed atomic.Int64
	wasInterrupted                              atomic.Bool // also if the sending had ended already

	mu      sync.Mutex
	answers []Answer
}

// Run sends a numbered roster's requests on schedule, and files the row of each
// that it reaches. Cancelling the context ends the sending, and is no error.
// There is an outcome even if there is an error.
func (l Loop) Run(ctx context.Context, ro *Roster) (*Outcome, error) {
	m := &measurement{Loop: l, pace: ro.pace, schedule: ro.plan.Schedule, room: newBodyRoom(), dispatched: make(chan struct{})}
	var abandon context.CancelFunc
	m.sending, m.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	m.open, abandon = context.WithCancel(context.WithoutCancel(ctx))
	overSockets := l.Pool != nil
	if overSockets {
		m.clock = alarm.NewClock()
		defer m.clock.Close()
	}

	var helpers sync.WaitGroup
	outcome := &Outcome{rows: l.Rows}
	ready := make(chan *job, max(buildAhead, m.pace.openingBurst()))
	filled := make(chan struct{})
	helpers.Go(func() { outcome.rosters = m.feed(ro, ready, filled) })
	<-filled
	if overSockets && l.StartAt.IsZero() {
		m.connectOpening()
	}
	outcome.Late = m.begin()
	if overSockets {
		helpers.Go(m.connectAhead)
	}
	stopProgress := l.Log.Follow(func() string { return m.status(ro.rows) })
	helpers.Go(func() { m.supervise(ctx, abandon) })
	m.dispatch(ready)
	close(m.dispatched)
	m.requests.Wait()
	stopProgress()

	// If nothing else stopped the run, whatever is left lay beyond its duration.
	m.stop(stopReason(result.ReasonDuration))
	abandon()
	helpers.Wait()
	slices.SortFunc(m.answers, func(a, b Answer) int { return a.Position - b.Position })
	outcome.Started, outcome.Completed, outcome.Answers = m.started, int(m.completed.Load()), m.answers
	if cause := context.Cause(m.sending); !errors.As(cause, &outcome.reason) {
		return outcome, cause
	}
	return outcome, nil
}

// feed makes jobs and their bodies ahead of the dispatcher, and closes filled
// once it is as far ahead as it may go. It returns a roster for each pass.
func (m *measurement) feed(ro *Roster, ready chan<- *job, filled chan<- struct{}) (rosters []*Roster) {
	defer close(ready)
	markFilled := sync.OnceFunc(func() { close(filled) })
	defer markFilled()
	for fed := 0; ; {
		rosters = append(rosters, ro)
		for i := range ro.entries {
			e := &ro.entries[i]
			if e.skipped || e.foreign() || ro.Follows(i) {
				continue
			}
			j := ro.job(i)
			if j.historyKnown() && !m.build(j) {
				return rosters
			}
			// A closed loop's first requests must all leave on time, whatever they weigh.
			if fed++; fed > m.pace.share(m.pace.Concurrency) && !m.room.take(m.sending, j, markFilled) {
				return rosters
			}
			if len(ready) == cap(ready) {
				markFilled()
			}
			select {
			case ready <- j:
				runtime.Gosched() // the request that made room goes out before the next is built
			case <-m.sending.Done():
				return rosters
			}
		}
		if !m.schedule.Endless || m.sending.Err() != nil {
			return rosters
		}
		ro = ro.nextPass()
		if ro.Tally.Skipped == len(ro.entries) {
			return rosters // as would every later pass
		}
	}
}

// build ends the run if a job's body cannot be made.
func (m *measurement) build(j *job) (ok bool) {
	err := j.build()
	if err != nil {
		m.stop(err)
	}
	return err == nil
}

// begin starts the clock, and returns by how much StartAt was missed. Such a shard
// sends nothing: its overdue requests would be a burst, and after a restart a second helping.
func (m *measurement) begin() (late time.Duration) {
	// Under --rate inf the rest wait their turn and are not skipped.
	if limit := m.pace.limit(); limit > 0 {
		m.slots = make(chan time.Time, limit)
		for range limit {
			m.slots <- time.Time{}
		}
	}
	m.started = time.Now()
	if m.StartAt.IsZero() {
		return 0
	}
	wait := m.StartAt.Sub(m.started)
	m.started = m.started.Add(wait) // on the monotonic clock
	if wait < 0 {
		m.stop(stopReason(result.ReasonLate))
	}
	return max(0, -wait)
}

// supervise ends the sending at a signal or when the time is up, and abandons
// the open requests when their grace has run out.
func (m *measurement) supervise(ctx context.Context, abandon func()) {
	var timeUp, graceOver <-chan time.Time
	if m.Duration > 0 {
		timeUp = time.After(time.Until(m.started.Add(m.Duration)) + time.Millisecond) // one due just then is sent
	}
	interrupted, stopped := ctx.Done(), m.sending.Done()
	var dispatched <-chan struct{}
	for {
		select {
		case <-timeUp:
			if m.slots == nil {
				dispatched = m.dispatched // a request that was due in time is late, not skipped
				continue
			}
			m.stop(stopReason(result.ReasonDuration))
		case <-dispatched:
			dispatched = nil
			m.stop(stopReason(result.ReasonDuration))
		case <-stopped:
			stopped = nil
			if errors.Is(context.Cause(m.sending), stopReason(result.ReasonHopeless)) {
				abandon()
			} else if m.Grace > 0 {
				graceOver = time.After(m.Grace)
			}
		case <-interrupted:
			grace := cmp.Or(m.Grace, interruptGrace)
			m.Log.Printf("interrupted; waiting up to %s for %s", grace, words.Some(int(m.inFlight.Load()), "open request"))
			m.stop(stopReason(result.ReasonInterrupt))
			m.wasInterrupted.Store(true)
			interrupted, stopped, graceOver = nil, nil, time.After(grace)
		case <-graceOver:
			abandon()
		case <-m.open.Done():
			return
		}
	}
}

// dispatch sends each job at start + due. Deadlines are absolute, so a late
// request delays no later one.
func (m *measurement) dispatch(ready <-chan *job) {
	for j := range ready {
		due := m.started.Add(j.Due)
		if m.Duration > 0 && j.Due > m.Duration {
			return
		}
		if j.body == nil && time.Until(due) > 0 {
			alarm.Roughly(m.sending, due.Add(-lateBuild))
			if j.historyKnown() {
				m.build(j)
			}
		}
		if !m.sleepUntil(due) {
			return
		}
		m.launch(j, due)
	}
}

// sleepUntil reports false if the sending has ended.
func (m *measurement) sleepUntil(due time.Time) bool {
	m.clock.SleepUntil(m.sending, due)
	return m.sending.Err() == nil
}

// launch sends a job that is due, as soon as the cap allows.
func (m *measurement) launch(j *job, due time.Time) {
	if m.slots != nil {
		var free time.Time
		select {
		case free = <-m.slots:
		case <-m.sending.Done():
		}
		if m.sending.Err() != nil {
			return
		}
		if m.pace.Concurrency == 0 {
			j.row.Wait = new(plan.Millis(max(0, free.Sub(due))))
		} else if free.After(due) {
			due = free // in a closed loop a request is due when a slot is
		}
	} else if m.inFlight.Load() >= int64(m.pace.MaxOpen) {
		j.giveRoom()
		j.skip(result.ReasonOverload)
		j.file(m.Rows)
		m.release(j, due)
		return
	}
	j.row.Scheduled = plan.Millis(due.Sub(m.started))
	m.inFlight.Add(1)
	m.requests.Go(func() { m.send(j) })
}

func (m *measurement) send(j *job) {
	if j.body == nil && !m.build(j) {
		return
	}
	call := j.call()
	j.body = nil
	// In a burst the next is built when this one has gone. On a schedule, no server may hold the next up.
	if call.Written == nil || !m.pace.AtOnce {
		j.giveRoom()
	}
	m.sent.Add(1)
	answer := m.Client.Send(m.open, call)
	j.giveRoom()
	ended := answer.Sent.Add(answer.Elapsed)

	j.record(&answer, m.started)
	if j.row.Result == result.Cancelled && m.open.Err() != nil {
		j.row.Error = context.Cause(m.sending).Error()
		if m.wasInterrupted.Load() {
			j.row.Error = result.ReasonInterrupt
		}
	}
	if answer.Shortage != "" && m.pace.openingBurst() > 0 {
		m.stop(stopReason(answer.Shortage)) // or its slot would run through the whole schedule
	}
	j.keepReply(&answer)
	m.count(j)
	if m.slots != nil {
		m.slots <- ended
	}
	m.release(j, ended)
	j.file(m.Rows)
	if j.Greedy && j.row.Result == result.Completed {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.answers = append(m.answers, Answer{j.Request, answer.Choices, answer.FinishReason})
	}
}

func (m *measurement) count(j *job) {
	m.inFlight.Add(-1)
	finished, failed := m.finished.Add(1), m.failed.Load()
	switch j.row.Result {
	case result.Failed:
		failed = m.failed.Add(1)
	case result.Completed:
		m.completed.Add(1)
	}
	if limit := m.MaxErrorRate; limit > 0 && finished >= errorRateFloor && float64(failed) > limit*float64(finished) {
		m.stop(stopReason(result.ReasonErrorRate))
	}
	if m.Hopeless != nil && m.Hopeless(&j.row) {
		m.stop(stopReason(result.ReasonHopeless))
	}
}

// release starts the think time of the turns that waited for a job. They go
// ahead whether or not it succeeded, as the recorded client did.
func (m *measurement) release(j *job, ended time.Time) {
	for i, think := range j.roster.Followers(j.place()) {
		m.requests.Go(func() {
			next, due := j.roster.job(i), ended.Add(think)
			if m.build(next) && m.sleepUntil(due) {
				m.launch(next, due)
			}
		})
	}
}

func (m *measurement) status(scheduled int) string {
	of := fmt.Sprintf("/%d", scheduled)
	if m.schedule.Endless {
		of = ""
	}
	failed := m.failed.Load()
	return fmt.Sprintf("%s  sent %d%s  open %d  done %d  failed %d",
		time.Since(m.started).Round(time.Second), m.sent.Load(), of, m.inFlight.Load(), m.finished.Load()-failed, failed)
}
