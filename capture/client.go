package capture

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/api"
)

// maxHold is how long a finish event waits for the usage event. Servers write the
// two back to back; one that pauses between them must not stall the client.
const maxHold = 40 * time.Millisecond

// clientWriter passes a reply on to the client, and flushes every write.
type clientWriter struct {
	w       io.Writer
	control *http.ResponseController
	link    *clientLink
	guard   func(func()) bool // runs the filter

	mu      sync.Mutex       // the timers write too
	filter  *api.UsageFilter // set if the proxy asked for token counts
	timer   *time.Timer      // ends the filter's wait
	headers *time.Timer      // sends them; nil once they have gone
	sent    int64
	err     error
}

// sendHeadersSoon lets the headers share a packet with a first piece that has
// already come, and does not make them wait for one that has not.
func (c *clientWriter) sendHeadersSoon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.headers = time.AfterFunc(0, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.headers != nil {
			c.send(nil)
		}
	})
}

// relay reports whether the client is still there.
func (c *clientWriter) relay(p []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting := c.filter != nil && c.filter.Holding()
	if c.filter != nil && !c.guard(func() { p = c.filter.Filter(p) }) {
		c.filter = nil
	}
	c.send(p)
	switch {
	case c.filter == nil, waiting && len(p) == 0: // the same event is held, under the same deadline
	case !c.filter.Holding():
		c.stopTimer()
	case c.timer == nil:
		c.timer = time.AfterFunc(maxHold, c.release)
	default:
		c.timer.Reset(maxHold)
	}
	return c.err == nil
}

func (c *clientWriter) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.filter != nil && c.filter.Holding() {
		c.send(c.filter.Release())
	}
}

// close sends what is held back. Nothing is written once it has returned.
func (c *clientWriter) close() (sent int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopTimer()
	if c.headers != nil {
		c.send(nil)
	}
	if c.filter != nil {
		if rest := c.filter.Rest(); len(rest) > 0 {
			c.send(rest)
		}
		c.filter = nil
	}
	return c.sent, c.err
}

func (c *clientWriter) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

// send remembers a failure, and writes nothing after it.
func (c *clientWriter) send(p []byte) {
	if c.headers != nil {
		c.headers.Stop()
		c.headers = nil
	}
	c.link.beginWait()
	defer c.link.endWait(len(p))
	if c.err == nil && len(p) > 0 {
		var n int
		n, c.err = c.w.Write(p)
		c.sent += int64(n)
	}
	if c.err == nil {
		if err := c.control.Flush(); !errors.Is(err, http.ErrNotSupported) {
			c.err = err
		}
	}
}
