package cachemodel

// A span is the blocks that end within one step. Requests pin all of them or none,
// so they stay together in the queue.
type span struct {
	spanID
	held int // how many of its first blocks are not evicted
	pins int
	last release

	queued         bool
	previous, next *span
}

type spanID struct {
	key      uint64
	from, to int // in blocks
}

func (id spanID) blocks() int { return id.to - id.from }

// name is as random as the key, and quicker to look up than the whole.
func (id spanID) name() uint64 { return id.key + uint64(id.from)<<32 + uint64(id.to) }

// A release is the end of a request, as its spans remember it.
type release struct {
	serial       int
	tag          int
	promptBlocks int
}

// A queue links spans through themselves, since a model moves millions of them.
type queue struct{ front, back *span }

func (q *queue) pushBack(s *span) {
	s.queued, s.previous, s.next = true, q.back, nil
	if q.back == nil {
		q.front = s
	} else {
		q.back.next = s
	}
	q.back = s
}

func (q *queue) remove(s *span) {
	if s.queued = false; s.previous == nil {
		q.front = s.next
	} else {
		s.previous.next = s.next
	}
	if s.next == nil {
		q.back = s.previous
	} else {
		s.next.previous = s.previous
	}
}
