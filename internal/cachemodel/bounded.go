package cachemodel

import (
	"iter"
	"slices"
)

// Bounded is a cache of a fixed size that follows vLLM's rules:
//
//   - The blocks of running requests are pinned. The others form one queue, in the
//     order of their release, and are evicted from its front.
//   - A request releases its tail first, so the start of a prefix lasts longest.
//   - A block that was never filled is reused before any other.
//   - Generated tokens take room and are cached, all but the last, which the model
//     never reads.
//
// A reply's room is taken on admission, or token by token with [Bounded.Grow].
// Unlike in vLLM, a block that two requests both compute is held once, not twice.
// Making requests wait is the caller's job: when running requests need more than
// the cache has, it holds theirs and nothing else, and [Bounded.Room] is negative.
//
// Its work grows with the number of steps, not of blocks, and its memory with its
// capacity and the running requests.
type Bounded struct {
	blockSize int
	capacity  int // in blocks, as are pinned and idle
	pinned    int
	idle      int
	spans     map[uint64]*span // by name
	queue     queue            // of unpinned spans, the next to be evicted first
	spare     []*span
	releases  int
}

// Request is what a cache needs to know of one.
type Request struct {
	Prompt Prompt
	// OutputTokens is how many tokens it generates.
	OutputTokens int
	// ReplyKey is the Key of the step by which a later prompt repeats the reply.
	// Zero means that none does: the reply then only takes room.
	ReplyKey uint64
	// Tag is the caller's name for the request, which [Bounded.Held] gives back.
	Tag int
}

// Lease is a running request's hold on its blocks.
type Lease struct {
	spans        []*span
	reply        spanID
	named        []spanID // the start of the reply, as a later prompt has it
	private      int      // blocks past the prompt's full ones, which no other request can hit yet
	tag          int
	promptBlocks int
}

// NewBounded returns an empty cache with as many whole blocks as fit in a number
// of tokens. The block size must be positive.
func NewBounded(tokens, blockSize int) *Bounded {
	return &Bounded{blockSize: blockSize, capacity: tokens / blockSize, spans: map[uint64]*span{}}
}

// Room is how many tokens of the capacity running requests leave.
func (c *Bounded) Room() int {
	return (c.capacity - c.pinned) * c.blockSize
}

// Admit starts a request, and returns how many of its tokens were cached. Its
// prompt can be hit from now on, and its reply once it is released.
func (c *Bounded) Admit(r Request) (hit int, lease *Lease) {
	promptTokens := r.Prompt.Tokens()
	computed := promptTokens + max(0, r.OutputTokens-1)
	promptBlocks := promptTokens / c.blockSize
	lease = &Lease{
		reply:        spanID{key: r.ReplyKey, from: promptBlocks, to: computed / c.blockSize},
		private:      c.blocksFor(computed) - promptBlocks,
		tag:          r.Tag,
		promptBlocks: promptBlocks,
		spans:        make([]*span, 0, len(r.Prompt)+3),
	}

	matched := 0
	for id := range c.spansOf(r.Prompt) {
		s := c.find(id)
		if matched == id.from {
			matched += s.held
		}
		c.pin(s)
		lease.spans = append(lease.spans, s)
	}
	c.pinned += lease.private
	c.evict()
	return Hit(matched*c.blockSize, promptTokens, c.blockSize), lease
}

// Match returns how many of a prompt's first tokens the cache holds, and changes nothing.
func (c *Bounded) Match(prompt Prompt) int {
	matched := 0
	for id := range c.spansOf(prompt) {
		s := c.spans[id.name()]
		if s == nil || matched < id.from {
			break
		}
		matched += s.held
	}
	return matched * c.blockSize
}

// Need is how many tokens of [Bounded.Room] a prompt would take.
func (c *Bounded) Need(prompt Prompt) int {
	blocks := c.blocksFor(prompt.Tokens())
	for id := range c.spansOf(prompt) {
		s := c.spans[id.name()]
		if s == nil || s.pins == 0 {
			break
		}
		blocks -= id.blocks()
	}
	return blocks * c.blockSize
}

func (c *Bounded) blocksFor(tokens int) int { return (tokens + c.blockSize - 1) / c.blockSize }

// Growth is how many more tokens of room a request takes once it has computed so many.
func (c *Bounded) Growth(lease *Lease, computed int) int {
	if computed <= (lease.promptBlocks+lease.private)*c.blockSize {
		return 0
	}
	return (c.blocksFor(computed) - lease.promptBlocks - lease.private) * c.blockSize
}

// Grow gives a running request the room for so many tokens, its prompt included.
func (c *Bounded) Grow(lease *Lease, computed int) {
	lease.reply.to = max(lease.reply.to, computed/c.blockSize)
	if more := c.Growth(lease, computed) / c.blockSize; more > 0 {
		lease.private += more
		c.pinned += more
		c.evict()
	}
}

// ReleaseAs is Release for a request whose prompt and reply a later prompt repeats, up
// to that prompt's end. What was generated beyond it only takes room.
func (c *Bounded) ReleaseAs(lease *Lease, later Prompt) {
	reply := lease.reply
	var named []spanID
	for id := range c.spansOf(later) {
		if id.from >= reply.from && id.from < reply.to {
			named = append(named, id)
			lease.reply.from = min(id.to, reply.to)
		}
	}
	lease.reply.key, lease.named = 0, named
	c.Release(lease)
}

// Release ends a request. Releasing it again does nothing.
func (c *Bounded) Release(lease *Lease) {
	c.pinned -= lease.private
	for _, id := range lease.named {
		s := c.find(id)
		held := max(s.held, min(id.to, lease.reply.to)-id.from)
		c.pin(s)
		c.pinned -= s.held - held // a reply can end inside the later prompt's step
		s.held = held
		lease.spans = append(lease.spans, s)
	}
	if lease.reply.blocks() > 0 {
		reply := c.find(lease.reply)
		c.pin(reply)
		lease.spans = append(lease.spans, reply)
	}

	c.releases++
	for _, s := range slices.Backward(lease.spans) {
		s.last = release{serial: c.releases, tag: lease.tag, promptBlocks: lease.promptBlocks}
		c.unpin(s)
	}
	*lease = Lease{}
	c.evict()
}

// Stretch is what a cache still holds of the blocks that one request was the last
// to release.
type Stretch struct {
	Tag int
	// Tokens is the room that the stretch takes, generated tokens included.
	Tokens int
	// PromptTokens is how many of the first tokens of the request's prompt are
	// held, in this stretch or in later ones.
	PromptTokens int
}

// Held lists what the cache holds, the next to be evicted first. Sending each
// request's first PromptTokens in this order gives an empty cache the same prompts
// in the same order. Pinned blocks have no place in the order yet, and are left
// out: release the running requests first to see them.
func (c *Bounded) Held() []Stretch {
	var held []Stretch
	serial := 0
	for s := c.queue.front; s != nil; s = s.next {
		if s.last.serial != serial {
			serial = s.last.serial
			promptBlocks := min(s.from+s.held, s.last.promptBlocks)
			held = append(held, Stretch{Tag: s.last.tag, PromptTokens: promptBlocks * c.blockSize})
		}
		held[len(held)-1].Tokens += s.held * c.blockSize
	}
	return held
}

// spansOf divides a prompt's full blocks among its steps. A block that ends with
// a step's last token is a span of its own, because a request that generated the
// step never filled that block.
func (c *Bounded) spansOf(prompt Prompt) iter.Seq[spanID] {
	return func(yield func(spanID) bool) {
		from := 0
		for _, step := range prompt {
			for _, end := range [...]int{step.End - 1, step.End} {
				to := end / c.blockSize
				if to <= from {
					continue
				}
				if !yield(spanID{key: step.Key, from: from, to: to}) {
					return
				}
				from = to
			}
		}
	}
}

// find returns a span, which holds nothing if it is new. One without a key is always new.
func (c *Bounded) find(id spanID) *span {
	if id.key == 0 {
		return c.newSpan(id)
	}
	s := c.spans[id.name()]
	if s == nil {
		s = c.newSpan(id)
		c.spans[id.name()] = s
	}
	return s
}

func (c *Bounded) newSpan(id spanID) (s *span) {
	if len(c.spare) == 0 {
		batch := make([]span, 64)
		for i := range batch {
			c.spare = append(c.spare, &batch[i])
		}
	}
	s, c.spare = c.spare[len(c.spare)-1], c.spare[:len(c.spare)-1]
	*s = span{spanID: id}
	return s
}

// pin fills a span, and keeps it from being evicted.
func (c *Bounded) pin(s *span) {
	s.pins++
	if s.pins > 1 {
		return
	}
	if s.queued {
		c.queue.remove(s)
		c.idle -= s.held
	}
	s.held = s.blocks()
	c.pinned += s.held
}

func (c *Bounded) unpin(s *span) {
	s.pins--
	if s.pins > 0 {
		return
	}
	c.pinned -= s.held
	c.idle += s.held
	c.queue.pushBack(s)
}

// evict drops idle blocks until the rest fit beside the pinned ones.
func (c *Bounded) evict() {
	room := max(0, c.capacity-c.pinned)
	for c.idle > room {
		s := c.queue.front
		evicted := min(s.held, c.idle-room)
		s.held -= evicted
		c.idle -= evicted
		if s.held == 0 {
			c.queue.remove(s)
			if c.spare = append(c.spare, s); s.key != 0 {
				delete(c.spans, s.name())
			}
		}
	}
}
