package source

import (
	"slices"
	"sync"

	"github.com/tokentape/tokentape/internal/storage/scratch"
)

const (
	windowBytes = 64 << 10
	// A window reaches so far into the next, so that a record which begins in it ends in it.
	windowSpare = 16 << 10
)

// windows spare a system call for each small record, where records are read in about the order
// in which they were written. There is one for each file of a merge, as far as they go.
type windows struct {
	mu   sync.Mutex
	open [64]struct {
		number int64 // plus one
		bytes  []byte
	}
}

// read fills p from an offset of a file that no longer grows, and reports whether it could.
func (w *windows) read(from *scratch.File, p []byte, offset int64) bool {
	if len(p) > windowSpare {
		return false
	}
	number := offset / windowBytes
	w.mu.Lock()
	defer w.mu.Unlock()
	window, start := &w.open[number%int64(len(w.open))], number*windowBytes
	if window.number != number+1 {
		// It is read on the second visit, so that reading at random costs no more than it must.
		window.number, window.bytes = number+1, window.bytes[:0]
		return false
	}
	if len(window.bytes) == 0 {
		room := slices.Grow(window.bytes, windowBytes+windowSpare)[:min(windowBytes+windowSpare, from.Size()-start)]
		if _, err := from.ReadAt(room, start); err != nil {
			return false
		}
		window.bytes = room
	}
	copy(p, window.bytes[offset-start:])
	return true
}
