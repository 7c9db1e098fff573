package shape

import (
	"encoding/binary"
	"iter"
)

// Byte classes. What a byte costs depends on its class and on the one before,
// which tells prose from identifiers, numbers and base64 without a vocabulary.
const (
	space = iota
	newline
	lower
	upper
	digit
	punct
	lead2 // starts a two-byte character: Latin with accents, Cyrillic, Arabic
	lead3 // Chinese, Japanese, Korean, Indic scripts
	lead4 // emoji
	trail
	classes
)

// unit is one token in the table below.
const unit = 16

// cost[previous][current]. It is part of the trace format: it decides where
// blocks are cut.
var cost = [classes][classes]uint8{
	//       sp  nl  lo  up  di  pu  l2  l3  l4  tr
	space:   {2, 8, 14, 14, 24, 14, 14, 14, 30, 0},
	newline: {8, 2, 14, 14, 14, 14, 14, 14, 30, 0},
	lower:   {0, 14, 1, 18, 16, 14, 10, 14, 30, 0},
	upper:   {0, 14, 3, 8, 16, 14, 10, 14, 30, 0},
	digit:   {0, 14, 18, 18, 12, 16, 14, 14, 30, 0},
	punct:   {0, 4, 11, 12, 16, 5, 14, 14, 30, 0},
	trail:   {0, 12, 6, 14, 16, 14, 5, 12, 30, 0},
	lead2:   {1, 1, 1, 1, 1, 1, 1, 1, 1, 0},
	lead3:   {1, 1, 1, 1, 1, 1, 1, 1, 1, 0},
	lead4:   {1, 1, 1, 1, 1, 1, 1, 1, 1, 0},
}

var classOf = func() (table [256]uint8) {
	for b := range table {
		switch {
		case b == ' ', b == '\t':
			table[b] = space
		case b == '\n', b == '\r':
			table[b] = newline
		case 'a' <= b && b <= 'z':
			table[b] = lower
		case 'A' <= b && b <= 'Z':
			table[b] = upper
		case '0' <= b && b <= '9':
			table[b] = digit
		case b < 0x80:
			table[b] = punct
		case b < 0xC0:
			table[b] = trail
		case b < 0xE0:
			table[b] = lead2
		case b < 0xF0:
			table[b] = lead3
		default:
			table[b] = lead4
		}
	}
	return table
}()

// BlockStart is the estimated token at which a text's nth block begins. Blocks
// are small at first, where short instructions and timestamps decide what is
// shared: eight each of 4, 8 and 16 tokens, then 32. The counts are fixed
// because a row of sizes would fingerprint a known document without the key.
func BlockStart(n int) int {
	switch {
	case n <= 8:
		return 4 * n
	case n <= 16:
		return 32 + 8*(n-8)
	case n <= 24:
		return 96 + 16*(n-16)
	default:
		return 224 + 32*(n-24)
	}
}

// pairCost is cost for two bytes, the earlier one in the low half of the index.
var pairCost = func() (table [1 << 16]uint8) {
	for pair := range table {
		table[pair] = cost[classOf[pair&0xFF]][classOf[pair>>8]]
	}
	return table
}()

// cut yields each block of a text, with the estimated tokens up to its end. A
// cut depends only on the bytes up to it, and never divides a character.
func cut(text string) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		if text == "" {
			return
		}
		// A text is costed as if it began a line.
		start, spent := 0, int(cost[newline][classOf[text[0]]])
		for n := 1; ; n++ {
			var end int
			end, spent = addCosts(text, start+1, spent, BlockStart(n)*unit)
			if end == len(text) {
				yield(text[start:], max(1, (spent+unit-1)/unit))
				return
			}
			if !yield(text[start:end], BlockStart(n)) {
				return
			}
			start = end
		}
	}
}

// addCosts goes from text[i] up to and including the first byte that costs something
// once limit has been reached. It returns that byte's index, or len(text).
func addCosts(text string, i, spent, limit int) (end, total int) {
	fourPairs := func(s string) int {
		w := binary.LittleEndian.Uint64([]byte(s))
		return int(pairCost[uint16(w)]) + int(pairCost[uint16(w>>16)]) + int(pairCost[uint16(w>>32)]) + int(pairCost[w>>48])
	}
	for ; i+8 <= len(text); i += 8 {
		s := text[i-1 : i+8]
		sum := fourPairs(s[:8]) + fourPairs(s[1:])
		if spent+sum > limit {
			break
		}
		spent += sum
	}
	for ; i < len(text); i++ {
		c := int(pairCost[uint16(text[i-1])|uint16(text[i])<<8])
		if spent >= limit && c > 0 {
			return i, spent + c
		}
		spent += c
	}
	return i, spent
}

// Offset is the byte at which a text's nth block begins, or the text's length.
func Offset(text string, n int) int {
	offset := 0
	for block := range cut(text) {
		if n <= 0 {
			break
		}
		n--
		offset += len(block)
	}
	return offset
}
