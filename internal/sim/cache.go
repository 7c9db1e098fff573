package sim

import (
	"container/list"
	"slices"
)

// A block holds the attention state of Config.BlockSize tokens.
type block struct {
	key    uint64
	shared bool // full, and findable by its key
	pins   int
	idle   *list.Element // its place in the eviction order, while unpinned
}

// A cache is a pool of blocks. Full ones outlive their request until the room is needed.
type cache struct {
	capacity int
	pinned   int
	byKey    map[uint64]*block
	idle     list.List // next to be evicted first
}

func newCache(capacity int) *cache {
	return &cache{capacity: capacity, byKey: map[uint64]*block{}}
}

// blockKeys names each full block by its tokens and all those before it.
func blockKeys(model, salt string, tokens []token, size int) []uint64 {
	keys := make([]uint64, len(tokens)/size)
	parent := mix(hashText(model), hashText(salt))
	for i := range keys {
		parent = hashTokens(parent, tokens[i*size:(i+1)*size])
		keys[i] = parent
	}
	return keys
}

func (c *cache) room() int { return c.capacity - c.pinned }

// match finds the longest cached prefix, and how much room pinning it would take.
func (c *cache) match(keys []uint64) (found []*block, idle int) {
	for _, key := range keys {
		b := c.byKey[key]
		if b == nil {
			break
		}
		found = append(found, b)
		if b.pins == 0 {
			idle++
		}
	}
	return found, idle
}

func (c *cache) pin(b *block) {
	if b.pins++; b.pins > 1 {
		return
	}
	c.pinned++
	if b.idle != nil {
		c.idle.Remove(b.idle)
		b.idle = nil
	}
}

func (c *cache) unpin(b *block) {
	if b.pins--; b.pins > 0 {
		return
	}
	c.pinned--
	if b.shared {
		b.idle = c.idle.PushBack(b)
	}
}

// grow adds empty blocks until there are n, even beyond the capacity.
func (c *cache) grow(blocks []*block, n int) []*block {
	for len(blocks) < n {
		b := new(block)
		c.pin(b)
		blocks = append(blocks, b)
	}
	c.evict()
	return blocks
}

// share publishes a block that has filled, or swaps it for its published twin.
func (c *cache) share(b *block, key uint64) *block {
	if twin := c.byKey[key]; twin != nil {
		c.unpin(b)
		c.pin(twin)
		return twin
	}
	b.key, b.shared = key, true
	c.byKey[key] = b
	return b
}

// release unpins from the tail, so that the start of a prefix is evicted last.
func (c *cache) release(blocks []*block) {
	for _, b := range slices.Backward(blocks) {
		c.unpin(b)
	}
	c.evict()
}

func (c *cache) evict() {
	for c.idle.Len() > max(0, c.room()) {
		delete(c.byKey, c.idle.Remove(c.idle.Front()).(*block).key)
	}
}

func (c *cache) reset() bool {
	if c.pinned > 0 {
		return false
	}
	clear(c.byKey)
	c.idle.Init()
	return true
}
