package capture

import (
	"log/slog"
	"math"
	"sync"
	"time"
)

const (
	repeatAfter = 10 * time.Second
	logPatience = 10 * time.Second // at the end, with a log that nobody reads
)

// notices logs warnings from its own goroutine, so that a blocked log holds up
// no request. Messages are constants, and each is rate-limited by itself.
type notices struct {
	log     *slog.Logger
	pending chan func()
	done    chan struct{}

	mu     sync.Mutex
	logged map[string]time.Time
	closed bool
}

func newNotices(log *slog.Logger) *notices {
	n := &notices{log: log, pending: make(chan func(), 256), done: make(chan struct{}), logged: map[string]time.Time{}}
	go func() {
		defer close(n.done)
		for write := range n.pending {
			write()
		}
	}()
	return n
}

func (n *notices) warnOnce(message string, args ...any)      { n.warn(math.MaxInt64, message, args) }
func (n *notices) warnHourly(message string, args ...any)    { n.warn(time.Hour, message, args) }
func (n *notices) warnThrottled(message string, args ...any) { n.warn(repeatAfter, message, args) }

func (n *notices) warn(every time.Duration, message string, args []any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if last, before := n.logged[message]; before && time.Since(last) < every {
		return
	}
	if n.enqueue(func() { n.log.Warn(message, args...) }) {
		n.logged[message] = time.Now()
	}
}

// info logs an event that is no fault, every time.
func (n *notices) info(message string, args ...any) {
	n.post(func(log *slog.Logger) { log.Info(message, args...) })
}

func (n *notices) post(write func(*slog.Logger)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.enqueue(func() { write(n.log) })
}

func (n *notices) enqueue(write func()) bool {
	if n.closed {
		return false
	}
	select {
	case n.pending <- write:
		return true
	default:
		return false
	}
}

func (n *notices) close() {
	n.mu.Lock()
	n.closed = true
	close(n.pending)
	n.mu.Unlock()
	select {
	case <-n.done:
	case <-time.After(logPatience):
	}
}
