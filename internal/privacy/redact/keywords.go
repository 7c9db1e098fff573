package redact

import "iter"

// A keywordIndex finds keywords of two bytes or more. It asks a table whether
// one can start at each place, which is faster than an automaton, each of whose
// steps waits for the one before.
type keywordIndex struct {
	words  []string
	byPair [1 << 10][]int  // the words, by the sketch of their first two bytes
	starts [1 << 15]uint32 // a bit for each sketch of four bytes that may start one
}

// A hit is the place of a keyword.
type hit struct{ id, start, end int }

// sketch has the low five bits, which tell letters apart, of each of a text's first n bytes.
func sketch(text []byte, n int) (s uint32) {
	for i := range n {
		if s <<= 5; i < len(text) {
			s |= uint32(text[i] % 32)
		}
	}
	return s
}

func newKeywordIndex(words []string) *keywordIndex {
	x := &keywordIndex{words: words}
	for id, word := range words {
		pair, first := sketch([]byte(word), 2), sketch([]byte(word), 4)
		x.byPair[pair] = append(x.byPair[pair], id)
		// Anything may follow a short word.
		for s := first; s < first+1<<(5*max(0, 4-len(word))); s++ {
			x.starts[s/32] |= 1 << (s % 32)
		}
	}
	return x
}

// in yields the keywords in a text in order, overlapping or not.
func (x *keywordIndex) in(text []byte) iter.Seq[hit] {
	return func(yield func(hit) bool) {
		for i := x.next(text, 0); i < len(text); i = x.next(text, i+1) {
			for _, id := range x.byPair[sketch(text[i:], 2)] {
				word := x.words[id]
				end := i + len(word)
				matches := end <= len(text) && text[end-1] == word[len(word)-1] && string(text[i:end]) == word
				if matches && !yield(hit{id, i, end}) {
					return
				}
			}
		}
	}
}

// next returns the first place from i on where a keyword may start, or the text's length.
func (x *keywordIndex) next(text []byte, i int) int {
	three := sketch(text[i:], 3)
	for k, c := range text[min(len(text), i+3):] {
		fourth := uint32(c % 32)
		if x.starts[three%(1<<15)]&(1<<fourth) != 0 {
			return i + k
		}
		three = three<<5 | fourth
	}
	for i = max(i, len(text)-3); i < len(text) && x.starts[sketch(text[i:], 3)] == 0; {
		i++
	}
	return i
}
