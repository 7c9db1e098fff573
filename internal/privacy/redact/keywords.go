package redact

import (
	"encoding/binary"
	"iter"
)

// A keywordIndex finds keywords of two bytes or more. It asks a table whether
// one can start at each place. That is over twice as fast as an automaton, each
// of whose steps waits for the one before.
type keywordIndex struct {
	words   []string
	buckets [1 << 16]uint16 // by the hash of three bytes; zero if no keyword starts so
	ids     [][]int         // by bucket
}

// A hit is the place of a keyword.
type hit struct{ id, start, end int }

func hashOfThree(four uint32) uint16 { return uint16((four << 8) * 0x9e3779b1 >> 16) }

func newKeywordIndex(words []string) *keywordIndex {
	x := &keywordIndex{words: words, ids: [][]int{nil}}
	for id, word := range words {
		start := [4]byte{word[0], word[1], byteAt(word, 2)}
		x.add(id, start)
		for third := 1; len(word) == 2 && third < 256; third++ {
			start[2] = byte(third)
			x.add(id, start)
		}
	}
	return x
}

func (x *keywordIndex) add(id int, start [4]byte) {
	bucket := &x.buckets[hashOfThree(binary.LittleEndian.Uint32(start[:]))]
	if *bucket == 0 {
		*bucket, x.ids = uint16(len(x.ids)), append(x.ids, nil)
	}
	x.ids[*bucket] = append(x.ids[*bucket], id)
}

// in yields the keywords in a text in order, overlapping or not.
func (x *keywordIndex) in(text []byte) iter.Seq[hit] {
	return func(yield func(hit) bool) {
		for i, bucket := x.next(text, 0); bucket != 0; i, bucket = x.next(text, i+1) {
			for _, id := range x.ids[bucket] {
				word := x.words[id]
				if end := i + len(word); end <= len(text) && text[end-1] == word[len(word)-1] && string(text[i:end]) == word && !yield(hit{id, i, end}) {
					return
				}
			}
		}
	}
}

// next returns the first place from i on where a keyword may start, and its bucket.
func (x *keywordIndex) next(text []byte, i int) (int, uint16) {
	for ; i+4 <= len(text); i++ {
		if bucket := x.buckets[hashOfThree(binary.LittleEndian.Uint32(text[i:i+4]))]; bucket != 0 {
			return i, bucket
		}
	}
	for ; i < len(text); i++ {
		var last [4]byte
		copy(last[:], text[i:])
		if bucket := x.buckets[hashOfThree(binary.LittleEndian.Uint32(last[:]))]; bucket != 0 {
			return i, bucket
		}
	}
	return i, 0
}
