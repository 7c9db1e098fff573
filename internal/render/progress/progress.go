// Package progress reports on long work: one line redrawn on a terminal, and
// occasional plain lines anywhere else.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	redrawEvery = 200 * time.Millisecond
	logEvery    = 5 * time.Second
	clearLine   = "\r\x1b[K"
)

// Log is safe for concurrent use.
type Log struct {
	mu       sync.Mutex
	out      io.Writer
	terminal *os.File // nil if out is not one
	drawn    bool
}

// New returns a log that writes to out, or nowhere if that is nil.
func New(out io.Writer) *Log {
	if out == nil {
		return &Log{out: io.Discard}
	}
	l := &Log{out: out}
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		l.terminal = f
	}
	return l
}

// Printf writes a line that stays.
func (l *Log) Printf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.erase()
	fmt.Fprintf(l.out, format+"\n", args...)
}

func (l *Log) erase() {
	if l.drawn {
		fmt.Fprint(l.out, clearLine)
		l.drawn = false
	}
}

// Follow shows a status until the returned function is called.
func (l *Log) Follow(status func() string) (stop func()) {
	every := logEvery
	if l.terminal != nil {
		every = redrawEvery
	}
	done := make(chan struct{})
	var follower sync.WaitGroup
	follower.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				l.show(status())
			}
		}
	})
	return func() {
		close(done)
		follower.Wait()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.erase()
	}
}

func (l *Log) show(status string) {
	if l.terminal == nil {
		l.Printf("%s", status)
		return
	}
	// A line that wraps cannot be redrawn.
	if width, _, err := term.GetSize(int(l.terminal.Fd())); err == nil && width > 1 && len(status) >= width {
		status = status[:width-1]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprint(l.out, clearLine, status)
	l.drawn = true
}
