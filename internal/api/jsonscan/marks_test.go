package jsonscan

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestEveryByteIsMarkedInEveryPlace(t *testing.T) {
	for start := range 256 {
		var b block
		var want, words, native [4]uint64
		for i := range b {
			b[i] = byte(start + 7*i)
			for kind, is := range []bool{b[i] == '"', b[i] == '\\', b[i] < ' ', strings.IndexByte("[]{}Yy_\x7f", b[i]) >= 0} {
				if is {
					want[kind] |= 1 << i
				}
			}
		}
		words[0], words[1], words[2], words[3] = markByWords(&b)
		native[0], native[1], native[2], native[3] = marks(string(b[:]))
		same(t, "by words", words, want)
		same(t, "on this processor", native, want)
	}
}

// nestedByBytes is nested, a byte at a time.
func nestedByBytes(s string) (end, deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{', c == '[':
			depth++
			deepest = max(deepest, depth)
		case c == '}', c == ']':
			if depth--; depth == 0 {
				return i + 1, deepest
			}
		}
	}
	return len(s), deepest
}

func TestNestingIsFollowedThroughAnyText(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pieces := []string{`"`, `"`, `\`, `\`, `\\\\`, "[", "{", "]", "}", "y_", "padding"}
	for range 5000 {
		text := "[[["
		for range random.IntN(150) {
			text += pieces[random.IntN(len(pieces))]
		}
		var got, want [2]int
		got[0], got[1] = nested(text, 0)
		want[0], want[1] = nestedByBytes(text)
		if got != want {
			t.Fatalf("%s: end and depth are %v, want %v", text, got, want)
		}
	}
	same(t, "deep after a first value", DeeperThan([]byte("[] [[[["), 3), true)
}
