package shape

import (
	"hash/maphash"

	"github.com/tokentape/tokentape/internal/base/mix"
)

// generation bounds a Memory, which holds at most twice as many texts, in some 30 MB.
// That is the history of a thousand sessions of 250 messages.
const generation = 1 << 18

// keptBlocks is how much of an abridged first message is still spelled out: about 3,500
// tokens. Sessions share its beginning, which a trace that is cut must still show.
const keptBlocks = 128

// Memory knows the texts that have been written in full, each in its place in a
// conversation, so that history which repeats one needs neither hashing nor its blocks.
// It holds no text. It is not safe for concurrent use.
type Memory struct {
	seed       maphash.Seed
	young, old map[uint64]written
}

// written is what hashing a text came to.
type written struct {
	state   uint64
	arrival int64 // of the earliest request that has it in full
	tokens  int
}

// NewMemory returns an empty Memory.
func NewMemory() *Memory { return &Memory{seed: maphash.MakeSeed(), young: map[uint64]written{}} }

// key stands for some strings after a state of the chain.
func (m *Memory) key(state uint64, tag byte, values []string) uint64 {
	key := mix.Of(state, uint64(tag))
	for _, value := range values {
		key = mix.Of(key, maphash.String(m.seed, value))
	}
	return key
}

func (m *Memory) recall(key uint64) (w written, found bool) {
	if w, found = m.young[key]; found {
		return w, true
	}
	if w, found = m.old[key]; found {
		m.note(key, w)
	}
	return w, found
}

func (m *Memory) note(key uint64, w written) {
	if len(m.young) == generation {
		m.old, m.young = m.young, map[uint64]written{}
	}
	m.young[key] = w
}
