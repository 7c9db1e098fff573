package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	wording "github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/timed/alarm"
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
	*replayer
	clock *alarm.Clock

	sending  context.Context // ends when no more may be sent
	stop     context.CancelCauseFunc
	open     context.Context // ends when those that are open must be abandoned
	requests sync.WaitGroup

	dispatched chan struct{} // closed when the schedule holds nothing more to send

	// slots is nil without a cap. It holds, for each free slot, since when it is free.
	slots chan time.Time

	inFlight, sent, finished, failed, completed atomic.Int64
	wasInterrupted                              atomic.Bool // also if the sending had ended already

	mu       sync.Mutex
	answered []*job // under --save-replies
}

// measure sends the requests on schedule and files their rows. It returns every
// roster, with those that an endless run added, and why any request is left.
func (m *measurement) measure(ctx context.Context, ro *roster) (rosters []*roster, reason stopReason, err error) {
	var abandon context.CancelFunc
	m.dispatched = make(chan struct{})
	m.sending, m.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	m.open, abandon = context.WithCancel(context.WithoutCancel(ctx))
	overSockets := m.cfg.transport == nil // a test's own transport comes with its own clock
	if overSockets {
		m.clock = alarm.NewClock()
		defer m.clock.Close()
	}
	var helpers sync.WaitGroup

	if m.shared == nil || time.Now().Before(m.cfg.StartAt) {
		m.log.Printf("replaying %s", m.describeLoad(ro.rows))
	}
	ready, primed := make(chan *job, max(buildAhead, m.openingBurst())), make(chan struct{})
	helpers.Go(func() { rosters = m.feed(ro, ready, primed) })
	if <-primed; overSockets && m.shared == nil {
		m.connectOpening()
	}
	if m.begin(); overSockets {
		helpers.Go(m.connectAhead)
	}
	stopProgress := m.log.Follow(func() string { return m.status(ro.rows) })
	helpers.Go(func() { m.supervise(ctx, abandon) })
	m.dispatch(ready)
	close(m.dispatched)
	m.requests.Wait()
	stopProgress()

	// If nothing else stopped the run, whatever is left lay beyond its duration.
	m.stop(stopReason(result.ReasonDuration))
	abandon()
	helpers.Wait()
	if cause := context.Cause(m.sending); !errors.As(cause, &reason) {
		return nil, "", cause
	}
	if reason != result.ReasonDuration {
		m.stopped = reason
	}
	return rosters, reason, nil
}

// openingBurst is how many requests a closed loop or --rate inf sends at the start.
func (r *replayer) openingBurst() int {
	if math.IsInf(r.cfg.Rate, 1) {
		return cmp.Or(r.cfg.share(r.cfg.MaxConcurrency), r.cfg.maxOpen)
	}
	return r.cfg.share(r.cfg.Concurrency)
}

// limit is the most that may be open before a request waits its turn, or zero.
func (r *replayer) limit() int { return cmp.Or(r.openingBurst(), r.cfg.share(r.cfg.MaxConcurrency)) }

// feed makes jobs and their bodies ahead of the dispatcher, and closes primed
// once it is as far ahead as it may go.
func (m *measurement) feed(ro *roster, ready chan<- *job, primed chan<- struct{}) (rosters []*roster) {
	defer close(ready)
	markPrimed := sync.OnceFunc(func() { close(primed) })
	defer markPrimed()
	for {
		rosters = append(rosters, ro)
		for i := range ro.entries {
			e := &ro.entries[i]
			if e.skipped || e.foreign() || ro.follows(i) {
				continue
			}
			j := m.job(ro, i)
			if j.historyKnown() && !m.prebuild(j) {
				return rosters
			}
			if len(ready) == cap(ready) {
				markPrimed()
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
		last := ro
		if ro = m.survey(last.start + len(last.entries)); ro.skipped == len(ro.entries) {
			return rosters // as would every later pass
		}
		m.number(ro, last.firstRow+last.rows)
	}
}

func (m *measurement) prebuild(j *job) (ok bool) {
	var err error
	if j.body, err = m.build(j); err != nil {
		m.stop(err)
	}
	return err == nil
}

func (m *measurement) begin() {
	// Under --rate inf the rest wait their turn and are not skipped.
	if limit := m.limit(); limit > 0 {
		m.slots = make(chan time.Time, limit)
		for range limit {
			m.slots <- time.Time{}
		}
	}
	if m.missedStart() {
		m.stop(stopReason(result.ReasonLate))
	}
	if m.started = time.Now(); m.shared != nil {
		m.started = m.started.Add(m.cfg.StartAt.Sub(m.started)) // on the monotonic clock
	}
}

// supervise ends the sending at a signal or when the time is up, and abandons
// the open requests when their grace has run out.
func (m *measurement) supervise(ctx context.Context, abandon func()) {
	var timeUp, graceOver <-chan time.Time
	if m.cfg.Duration > 0 {
		timeUp = time.After(time.Until(m.started.Add(m.cfg.Duration)) + time.Millisecond) // one due just then is sent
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
			if stopped = nil; errors.Is(context.Cause(m.sending), stopReason(result.ReasonHopeless)) {
				abandon()
			} else if m.cfg.Grace > 0 {
				graceOver = time.After(m.cfg.Grace)
			}
		case <-interrupted:
			grace := cmp.Or(m.cfg.Grace, interruptGrace)
			m.log.Printf("interrupted; waiting up to %s for %s", grace, wording.Some(int(m.inFlight.Load()), "open request"))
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
		if m.cfg.Duration > 0 && j.Due > m.cfg.Duration {
			return
		}
		if j.body == nil && time.Until(due) > 0 {
			if alarm.Roughly(m.sending, due.Add(-lateBuild)); j.historyKnown() {
				m.prebuild(j)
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
		if m.cfg.Concurrency == 0 {
			j.row.Wait = new(millis(max(0, free.Sub(due))))
		} else if free.After(due) {
			due = free // in a closed loop a request is due when a slot is
		}
	} else if m.inFlight.Load() >= int64(m.cfg.maxOpen) {
		j.skip(result.ReasonOverload)
		m.file(j)
		m.release(j, due)
		return
	}
	j.row.Scheduled = millis(due.Sub(m.started))
	m.inFlight.Add(1)
	m.requests.Go(func() { m.send(j) })
}

func (m *measurement) send(j *job) {
	if j.body == nil && !m.prebuild(j) {
		return
	}
	call := m.call(j, server.PhaseMeasure, j.body)
	j.body = nil
	m.sent.Add(1)
	answer := m.target.client.Send(m.open, call)
	ended := answer.Sent.Add(answer.Elapsed)

	j.record(&answer, m.started)
	if j.row.Result == result.Cancelled && m.open.Err() != nil {
		j.row.Error = context.Cause(m.sending).Error()
		if m.wasInterrupted.Load() {
			j.row.Error = result.ReasonInterrupt
		}
	}
	j.keepReply(&answer)
	m.count(j)
	if m.slots != nil {
		m.slots <- ended
	}
	m.release(j, ended)
	m.file(j)
	if j.greedy && j.row.Result == result.Completed {
		m.mu.Lock()
		defer m.mu.Unlock()
		j.answer, m.answered = answer.Choices, append(m.answered, j)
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
	if limit := m.cfg.MaxErrorRate; limit > 0 && finished >= errorRateFloor && float64(failed) > limit*float64(finished) {
		m.stop(stopReason(result.ReasonErrorRate))
	}
	if m.budget != nil && m.budget.Spend(&j.row) {
		m.stop(stopReason(result.ReasonHopeless))
	}
}

// release starts the think time of the turns that waited for a job. They go
// ahead whether or not it succeeded, as the recorded client did.
func (m *measurement) release(j *job, ended time.Time) {
	for i, think := range j.roster.followers(j.place()) {
		m.requests.Go(func() {
			if next, due := m.job(j.roster, i), ended.Add(think); m.prebuild(next) && m.sleepUntil(due) {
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

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
