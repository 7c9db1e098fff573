package timed

import (
	"cmp"
	"context"
	"time"

	"github.com/tokentape/tokentape/internal/timed/alarm"
)

const (
	// connectLead is how long before its deadline a request's connection is opened.
	connectLead = 20 * time.Millisecond
	// openingLead is the most time that the first requests' connections get.
	openingLead = 500 * time.Millisecond
)

// connectOpening opens the connections of the requests that leave at the start.
func (m *measurement) connectOpening() {
	m.expect(0)
	ctx, cancel := context.WithTimeout(m.sending, openingLead)
	defer cancel()
	m.Pool.Wait(ctx)
}

// connectAhead has a connection open for each request shortly before it is due.
func (m *measurement) connectAhead() {
	if !m.StartAt.IsZero() {
		if !m.dozeUntil(-openingLead) {
			return
		}
		m.expect(0)
	}
	for now := time.Duration(0); ; {
		next := m.schedule.FirstAfter(now)
		if next == m.schedule.Len() {
			return
		}
		if !m.dozeUntil(max(now+connectLead/4, m.schedule.Due(next)-connectLead)) {
			return
		}
		now = time.Since(m.started)
		m.expect(now)
	}
}

// dozeUntil waits, roughly, for a time counted from the start. It reports false if the sending has ended.
func (m *measurement) dozeUntil(offset time.Duration) bool {
	alarm.Roughly(m.sending, m.started.Add(offset))
	return m.sending.Err() == nil
}

// expect announces the requests that are due from now until the lead is over.
func (m *measurement) expect(now time.Duration) {
	due := m.schedule.FirstAfter(now+connectLead) - m.schedule.FirstAfter(now-1)
	if m.schedule.Endless {
		due = m.pace.Concurrency
	}
	shards := max(m.pace.Shards, 1)
	m.Pool.Expect((due+shards-1)/shards, cmp.Or(m.pace.limit(), m.pace.MaxOpen))
}
