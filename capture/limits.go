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

	spareFactor = 16
)

// A budget is memory that open requests share.
type budget struct {
	limit int64
	used  atomic.Int64
}

// A share is one body's part of a budget. Only release is for other goroutines too.
type share struct {
	budget *budget
	taken  atomic.Int64
}

// grow reports whether the share can be this many bytes in all. The larger it is,
// the more it must leave, so that the last of the budget goes to the small.
func (s *share) grow(size int) bool {
	counted := int64(size) - freeShare
	more := counted - s.taken.Load()
	if more <= 0 {
		return true
	}
	spare := min(spareFactor*counted, s.budget.limit/4)
	if s.budget.used.Add(more) > s.budget.limit-spare {
		s.budget.used.Add(-more)
		return false
	}
	s.taken.Add(more)
	return true
}

// crowding reports whether the share holds memory that others may soon lack.
func (s *share) crowding() bool { return s.taken.Load() > 0 && s.budget.used.Load() > s.budget.limit/2 }

func (s *share) release() {
	if taken := s.taken.Swap(0); taken > 0 {
		s.budget.used.Add(-taken)
	}
}
