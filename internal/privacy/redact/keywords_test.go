package redact

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestEveryKeywordIsFoundWhereverItStands(t *testing.T) {
	index := newRedactor(t, "").secrets.keywords
	random := rand.New(rand.NewPCG(1, 2))
	for _, last := range index.words {
		text := ""
		for range random.IntN(5) {
			word := index.words[random.IntN(len(index.words))]
			text += word[:1+random.IntN(len(word))]
		}
		text += last
		var want []hit
		for start := range len(text) {
			for id, word := range index.words {
				if strings.HasPrefix(text[start:], word) {
					want = append(want, hit{id, start, start + len(word)})
				}
			}
		}
		if got := slices.Collect(index.in([]byte(text))); !slices.Equal(got, want) {
			t.Errorf("in %q: got %v, want %v", text, got, want)
		}
	}
}

func TestEveryStartOfAPersonalValueIsSeen(t *testing.T) {
	for c := range 256 {
		for place := range 20 {
			text := strings.Repeat("é", 10)[:place] + string([]byte{byte(c)}) + "/;?A °¹ºÀ"
			if got := nextPersonal(text, 0); (got == place) != startsPersonal[c] {
				t.Fatalf("in %q: %d", text, got)
			}
		}
	}
}
