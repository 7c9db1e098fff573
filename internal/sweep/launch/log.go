package launch

import (
	"strings"
	"sync"
)

const (
	headBytes = 2 << 20
	tailBytes = 32 << 10
)

// Log keeps the start and the end of a program's output, in bounded memory.
type Log struct {
	mu         sync.Mutex
	head, tail []byte
	cut        bool // the tail has lost its start
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.head = append(l.head, p[:min(len(p), headBytes-len(l.head))]...)
	if l.tail = append(l.tail, p...); len(l.tail) > 2*tailBytes {
		l.tail, l.cut = append(l.tail[:0], l.tail[len(l.tail)-tailBytes:]...), true
	}
	return len(p), nil
}

// Head returns the lines from the start.
func (l *Log) Head() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return lines(l.head)
}

// Tail returns the last whole lines.
func (l *Log) Tail(most int) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := lines(l.tail)
	if l.cut && len(all) > 0 {
		all = all[1:] // half a key would not be known for one
	}
	return all[max(0, len(all)-most):]
}

func lines(text []byte) []string {
	return strings.FieldsFunc(strings.ToValidUTF8(string(text), "?"), func(r rune) bool { return r == '\n' || r == '\r' })
}
