// Package filler makes text of an exact token count without a tokenizer, from
// words that are one token each in the mainstream ones.
package filler

import (
	_ "embed"
	"math/rand/v2"
	"slices"
	"strings"
)

//go:embed words.txt
var list string

// wordCount is a constant so that choosing a word takes no division.
const wordCount = 1232

var words = strings.Fields(list)

// A stamp is a word after a space, padded so that one fixed move copies any. Its
// last byte is the length.
type stamp [16]byte

var stamps, longest = func() (all [wordCount]stamp, longest int) {
	for i := range all {
		n := copy(all[i][:], " "+words[i])
		all[i][len(stamp{})-1], longest = byte(n), max(longest, n)
	}
	return all, longest
}()

// Word returns the nth word, wrapping around.
func Word(n uint64) string { return words[n%wordCount] }

// Append adds count words to a text. The first is Word(first), so that callers
// can make texts differ at once; the rest follow from the seed.
func Append(text []byte, count int, first, seed uint64) []byte {
	if count <= 0 {
		return text
	}
	if text = slices.Grow(text, count*longest+len(stamp{})); len(text) > 0 {
		text = append(text, ' ')
	}
	text = append(text, Word(first)...)
	random, room, end := rand.NewPCG(seed, ^seed), text[:cap(text)], len(text)
	for range count - 1 {
		s := &stamps[random.Uint64()%wordCount]
		*(*stamp)(room[end:]) = *s
		end += int(s[len(s)-1])
	}
	return room[:end]
}

// Text returns count words that follow from the seed.
func Text(count int, seed uint64) string { return string(Append(nil, count, seed, seed)) }
