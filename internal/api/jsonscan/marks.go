package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// A block is as many bytes as a word has bits, so that one word can mark all
// those of a kind. The first byte has the lowest bit.
type block [blockSize]byte

const blockSize = 64

// marks finds the bytes that matter to JSON's structure, in the block that begins
// s. Past the end of s, every byte counts as a control. Among the brackets are the
// few other bytes that differ from them in the same bits: Y, y, _ and DEL.
func marks(s string) (quotes, backslashes, controls, brackets uint64) {
	var b *block
	if len(s) >= blockSize {
		b = (*block)(unsafe.Pointer(unsafe.StringData(s))) //nolint:gosec // only read, and within s
	} else {
		b = new(block)
		copy(b[:], s)
	}
	if hasVectors {
		return markByVectors(b)
	}
	return markByWords(b)
}

func markByWords(b *block) (quotes, backslashes, controls, brackets uint64) {
	const each = 0x0101010101010101
	zeros := func(w uint64) uint64 {
		const low = each * 0x7f
		tops := ^(w&low + low | w | low)
		return tops >> 7 * 0x0102040810204080 >> 56 // gathers them in one byte
	}
	for i := 0; i < blockSize; i += 8 {
		w := binary.LittleEndian.Uint64(b[i:])
		quotes |= zeros(w^each*'"') << i
		backslashes |= zeros(w^each*'\\') << i
		controls |= zeros(w&(each*0xe0)) << i
		brackets |= zeros((w|each*0x26)^each*0x7f) << i
	}
	return quotes, backslashes, controls, brackets
}

// escapedBy marks the bytes that follow an odd run of backslashes. The carry is 1
// if the block's first byte is such a one, and next says so of the next block.
// As in simdjson, a subtraction borrows through each run and shows its parity.
func escapedBy(backslashes, carry uint64) (escaped, next uint64) {
	const odd = 0xaaaaaaaaaaaaaaaa
	free := backslashes &^ carry
	runs := ((free<<1 | odd) - free) ^ odd
	return runs ^ (backslashes | carry), runs & backslashes >> 63
}

// lowest is the place of the first marked byte.
func lowest(marks uint64) int { return bits.TrailingZeros64(marks) }

// between marks the bytes from each opening quote to just before its closing one.
func between(quotes uint64) uint64 {
	quotes ^= quotes << 1
	quotes ^= quotes << 2
	quotes ^= quotes << 4
	quotes ^= quotes << 8
	quotes ^= quotes << 16
	return quotes ^ quotes<<32
}
