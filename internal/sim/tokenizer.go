package sim

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A token is a hash of its text, so there is no vocabulary to store.
type token int32

// Special tokens have ids that no text can produce.
const (
	turnStart token = iota
	turnEnd
	thinkStart
	thinkEnd
	callStart
	callEnd
	resultStart
	resultEnd
	firstTextToken
)

const (
	wholeWord = 8 // letters in the longest word that is one token
	wordPiece = 5 // letters in each piece of a longer word
	blankRun  = 8 // whitespace characters in one token
)

func tokenOf(piece string) token {
	return firstTextToken + token(hashText(piece)%(1<<31-uint64(firstTextToken)))
}

func appendText(tokens []token, text string) []token {
	for piece := range pieces(text) {
		tokens = append(tokens, tokenOf(piece))
	}
	return tokens
}

// pieces cuts text into tokens at about the density of a real BPE tokenizer.
func pieces(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := 0; at < len(text); {
			start := at
			if text[at] == ' ' && at+1 < len(text) && joinsSpace(text[at+1]) {
				at++
			}
			run, size := nextRun(text[at:], at > 0 && (isLetter(text[at-1]) || isDigit(text[at-1])))
			for end := at + run; at < end; start = at {
				at = min(at+size, end)
				if !yield(text[start:at]) {
					return
				}
			}
		}
	}
}

// nextRun measures the characters of one kind that begin s, and the size of
// their pieces, both in bytes. Glued means that a letter or digit precedes s.
func nextRun(s string, glued bool) (run, size int) {
	switch c := s[0]; {
	case isLower(c), isUpper(c) && len(s) > 1 && isLower(s[1]):
		run = 1 + span(s[1:], isLower)
		switch {
		case glued && (run < 4 || !strings.ContainsAny(s[:run], "aeiouAEIOU")):
			return run, 2 // base64 or hex, rather than camel case
		case run <= wholeWord:
			return run, run
		}
		return run, wordPiece
	case isUpper(c):
		run = span(s, isUpper)
		if run > 1 && run < len(s) && isLower(s[run]) {
			run-- // the last capital starts a word
		}
		return run, 2
	case isDigit(c):
		return 1, 1
	case isBlank(c):
		run = span(s, isBlank)
		if run > 1 && run < len(s) && s[run-1] == ' ' {
			run-- // the last space joins what follows
		}
		return run, blankRun
	case c < utf8.RuneSelf:
		return span(s, isMark), 2
	}
	return nextWideRun(s)
}

func nextWideRun(s string) (run, size int) {
	r, width := utf8.DecodeRuneInString(s)
	switch {
	case width == 4:
		return 4, 2 // emoji and rare characters fall back to bytes
	case width == 2 && unicode.IsLetter(r):
		for width == 2 && unicode.IsLetter(r) {
			run += width
			r, width = utf8.DecodeRuneInString(s[run:])
		}
		return run, 6 // three Greek, Cyrillic or Arabic letters
	}
	return width, width
}

func span(s string, is func(byte) bool) int {
	n := 0
	for n < len(s) && is(s[n]) {
		n++
	}
	return n
}

func isLower(c byte) bool    { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool    { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool   { return isLower(c) || isUpper(c) }
func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isBlank(c byte) bool    { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }
func isMark(c byte) bool     { return c < utf8.RuneSelf && !isLetter(c) && !isDigit(c) && !isBlank(c) }
func joinsSpace(c byte) bool { return !isDigit(c) && !isBlank(c) }

// mix folds v into h. It has no seed, so that replies are the same in every process.
func mix(h, v uint64) uint64 {
	h = (h ^ (v + 1)) * 0x9e3779b97f4a7c15
	return h ^ h>>29
}

func hashText(s string) uint64 {
	h := mix(0, uint64(len(s)))
	for i := range len(s) {
		h = mix(h, uint64(s[i]))
	}
	return h
}

func hashTokens(h uint64, tokens []token) uint64 {
	for _, t := range tokens {
		h = mix(h, uint64(t))
	}
	return h
}
