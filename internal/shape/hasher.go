package shape

import (
	"encoding/binary"
	"fmt"

	"github.com/dchest/siphash"
)

// Hasher holds the keys. Its zero value serves for planning text traces, where
// the hashes never leave memory.
type Hasher struct {
	BlockKey [2]uint64
	NameKey  [2]uint64
}

// Pseudonym stands for an id or a name: equal values of one kind give equal
// pseudonyms. An empty value stays empty.
func (h Hasher) Pseudonym(kind, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf("%016x", h.sum(kind, value))
}

// name is a pseudonym that is also a valid identifier.
func (h Hasher) name(value string) string { return fmt.Sprintf("n%010x", h.sum("name", value)>>24) }

func (h Hasher) sum(kind, value string) uint64 {
	return siphash.Hash(h.NameKey[0], h.NameKey[1], []byte(kind+"\x00"+value))
}

// chain hashes each block together with all that came before it. A copy forks it.
type chain struct {
	key     [2]uint64
	state   uint64
	scratch []byte
}

// Tags keep structure from colliding with text that spells it.
const (
	tagBlock byte = iota
	tagScope
	tagRole
	tagPart
	tagMedia
	tagReasoning
	tagCall
	tagTool
)

func (c *chain) mix(tag byte, value string) {
	c.scratch = append(append(binary.BigEndian.AppendUint64(c.scratch[:0], c.state), tag), value...)
	c.state = siphash.Hash(c.key[0], c.key[1], c.scratch)
}

// text adds a text to the chain and returns its shape form. An empty text adds
// nothing, so that null and "" are the same reply.
func (c *chain) text(tag byte, value string) string {
	if value == "" {
		return ""
	}
	c.mix(tag, "")
	var t Text
	for block, tokens := range cut(value) {
		c.mix(tagBlock, block)
		t.Tokens, t.Blocks = tokens, append(t.Blocks, c.state)
	}
	return t.String()
}
