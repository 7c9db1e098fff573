package capture

import "sync/atomic"

// What is over a limit is still forwarded, and its arrival recorded.
const (
	maxBody  = 64 << 20 // before and after decompression
	maxDepth = 1000     // of JSON nesting

	// maxHeld bounds the bodies and replies of all open requests together. Each
	// may hold freeShare besides, so that a few large ones do not cost the many
	// small ones their records.
	maxHeld   = 1 << 30
	freeShare = 32 << 10
)

// A budget is memory that open requests share.
type budget struct {
	limit int64
	used  atomic.Int64
}

// A share is one body's part of a budget.
type share struct {
	budget *budget
	taken  int64
}

// grow reports whether the share can be this many bytes in all.
func (s *share) grow(size int) bool {
	more := int64(size) - freeShare - s.taken
	if more <= 0 {
		return true
	}
	if s.budget.used.Add(more) > s.budget.limit {
		s.budget.used.Add(-more)
		return false
	}
	s.taken += more
	return true
}

func (s *share) release() {
	if s.taken > 0 {
		s.budget.used.Add(-s.taken)
		s.taken = 0
	}
}
