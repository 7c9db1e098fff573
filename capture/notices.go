package capture

import (
	"log/slog"
	"sync"
	"time"
)

const repeatAfter = 10 * time.Second

// notices logs warnings from its own goroutine, so that a blocked log holds up
// no request. Messages are constants, and each is rate-limited by itself.
type notices struct {
	log     *slog.Logger
	pending chan func()
	done    chan struct{}

	mu     sync.Mutex
	said   map[string]time.Time
	closed bool
}

func newNotices(log *slog.Logger) *notices {
	n := &notices{log: log, pending: make(chan func(), 64), done: make(chan struct{}), said: map[string]time.Time{}}
	go func() {
		defer close(n.done)
		for say := range n.pending {
			say()
		}
	}()
	return n
}

func (n *notices) once(message string, args ...any)  { n.warn(false, message, args) }
func (n *notices) often(message string, args ...any) { n.warn(true, message, args) }

func (n *notices) warn(repeat bool, message string, args []any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if last, said := n.said[message]; n.closed || said && (!repeat || time.Since(last) < repeatAfter) {
		return
	}
	select {
	case n.pending <- func() { n.log.Warn(message, args...) }:
		n.said[message] = time.Now()
	default:
	}
}

func (n *notices) close() {
	n.mu.Lock()
	n.closed = true
	close(n.pending)
	n.mu.Unlock()
	<-n.done
}
