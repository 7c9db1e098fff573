package shape

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"sync"

	"github.com/dchest/siphash"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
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
	return string(appendHex(make([]byte, 0, 16), h.sum(kind, value), 8))
}

// name is a pseudonym that is also a valid identifier.
func (h Hasher) name(value string) string { return string(h.appendName(make([]byte, 0, 16), value)) }

func (h Hasher) appendName(dst []byte, value string) []byte {
	return appendHex(append(dst, 'n'), h.sum("name", value), 5)
}

// appendHex writes the leading bytes of a hash.
func appendHex(dst []byte, hash uint64, bytes int) []byte {
	return hex.AppendEncode(dst, binary.BigEndian.AppendUint64(make([]byte, 0, 8), hash)[:bytes])
}

func (h Hasher) sum(kind, value string) uint64 {
	input := append(make([]byte, 0, 128), kind...)
	input = append(input, 0)
	input = append(input, value...)
	return siphash.Hash(h.NameKey[0], h.NameKey[1], input)
}

// chain hashes each block together with all that came before it. A copy forks it.
type chain struct {
	key     [2]uint64
	state   uint64
	scratch *scratch

	memory  *Memory // nil if every text is spelled out
	arrival int64
	history bool // the texts in hand may be abridged
	kept    int  // to so many leading blocks
}

// scratch is working memory, which forks share.
type scratch struct {
	input        [1024]byte // more than nearly any block
	hashes, text []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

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
	tagName
	tagSource
	tagTitle
	tagLeftOut
	tagDeferred
)

func (c *chain) mix(tag byte, value string) {
	input := append(binary.BigEndian.AppendUint64(c.scratch.input[:0], c.state), tag)
	c.state = siphash.Hash(c.key[0], c.key[1], append(input, value...))
}

// text adds a text to the chain and returns its shape form. An empty text adds
// nothing, so that null and "" are the same reply.
func (c *chain) text(tag byte, value string) string {
	if value == "" {
		return ""
	}
	return c.spelled(tag, func() string { return value }, value)
}

// call is text for a tool call. A client may reformat its arguments.
func (c *chain) call(name, arguments string) string {
	return c.spelled(tagCall, func() string { return name + " " + jsonscan.Compact(arguments) }, name, arguments)
}

// spelled adds the text that spell makes of some strings, and calls it only if it must.
func (c *chain) spelled(tag byte, spell func() string, from ...string) string {
	if c.memory == nil {
		return c.form(c.hash(tag, spell(), math.MaxInt), false)
	}
	key := c.memory.key(c.state, tag, from)
	// Readers go by arrival, and must meet the full form first.
	earlier, found := c.memory.recall(key)
	found = found && earlier.arrival <= c.arrival
	if found && c.history && earlier.tokens > BlockStart(c.kept+1)+2 {
		c.scratch.hashes = c.scratch.hashes[:0]
		if c.kept > 0 {
			c.hash(tag, spell(), c.kept)
		}
		c.state = earlier.state
		c.scratch.hashes = binary.BigEndian.AppendUint64(c.scratch.hashes, c.state)
		return c.form(earlier.tokens, true)
	}
	tokens := c.hash(tag, spell(), math.MaxInt)
	if !found {
		c.memory.note(key, written{c.state, c.arrival, tokens})
	}
	return c.form(tokens, false)
}

// hash adds at most so many blocks of a text, leaves their hashes in the scratch, and returns their tokens.
func (c *chain) hash(tag byte, value string, blocks int) (tokens int) {
	c.mix(tag, "")
	hashes := c.scratch.hashes[:0]
	for block, upTo := range cut(value) {
		c.mix(tagBlock, block)
		tokens = upTo
		if hashes = binary.BigEndian.AppendUint64(hashes, c.state); len(hashes)/hashBytes == blocks {
			break
		}
	}
	c.scratch.hashes = hashes
	return tokens
}

func (c *chain) form(tokens int, abridged bool) string {
	c.scratch.text = appendText(c.scratch.text[:0], tokens, c.scratch.hashes, abridged)
	return string(c.scratch.text)
}
