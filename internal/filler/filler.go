// Package filler makes text of an exact token count without a tokenizer, from
// words that are one token each in the mainstream ones.
package filler

import (
	_ "embed"
	"math/rand/v2"
	"strings"
)

//go:embed words.txt
var list string

var words = strings.Fields(list)

// Word returns the nth word, wrapping around.
func Word(n uint64) string { return words[n%uint64(len(words))] }

// Append adds count words to a text. The first is Word(first), so that callers
// can make texts differ at once; the rest follow from the seed.
func Append(text []byte, count int, first, seed uint64) []byte {
	random := rand.NewPCG(seed, ^seed)
	for n := first; count > 0; count, n = count-1, random.Uint64() {
		if len(text) > 0 {
			text = append(text, ' ')
		}
		text = append(text, Word(n)...)
	}
	return text
}

// Text returns count words that follow from the seed.
func Text(count int, seed uint64) string { return string(Append(nil, count, seed, seed)) }
