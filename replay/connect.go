package replay

import (
	"cmp"
	"context"
	"sort"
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
	m.target.pool.Wait(ctx)
}

// connectAhead has a connection open for each request shortly before it is due.
func (m *measurement) connectAhead() {
	if m.shared != nil {
		if alarm.Roughly(m.sending, m.started.Add(-openingLead)); m.sending.Err() != nil {
			return
		}
		m.expect(0)
	}
	for now := time.Duration(0); ; {
		next := m.firstAfter(now)
		if next == m.schedule.Len() {
			return
		}
		wake := max(now+connectLead/4, m.schedule.Due(next)-connectLead)
		if alarm.Roughly(m.sending, m.started.Add(wake)); m.sending.Err() != nil {
			return
		}
		now = time.Since(m.started)
		m.expect(now)
	}
}

// expect announces the requests that are due from now until the lead is over.
func (m *measurement) expect(now time.Duration) {
	due := m.firstAfter(now+connectLead) - m.firstAfter(now-1)
	if m.schedule.Endless {
		due = m.cfg.Concurrency
	}
	shards := max(m.cfg.Shards, 1)
	m.target.pool.Expect((due+shards-1)/shards, cmp.Or(m.limit(), m.cfg.maxOpen))
}

func (r *replayer) firstAfter(t time.Duration) int {
	return sort.Search(r.schedule.Len(), func(i int) bool { return r.schedule.Due(i) > t })
}
