package filler

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

// Words serve as function names and inside JSON strings, and tell siblings apart.
func TestWordsArePlainAndDistinct(t *testing.T) {
	plain, seen := regexp.MustCompile(`^[a-z]+$`), map[string]bool{}
	for _, word := range words {
		if seen[word] || !plain.MatchString(word) {
			t.Errorf("%q is repeated or not plain", word)
		}
		seen[word] = true
	}
	if len(words) != wordCount || longest >= len(stamp{}) {
		t.Errorf("%d words, of up to %d bytes with their space", len(words), longest)
	}
}

// Shards of one run, and runs under --cache keep, must send the same text.
func TestTheSeedDecidesEachWord(t *testing.T) {
	random, want := rand.NewPCG(9, ^uint64(9)), []string{"before", Word(4)}
	for range 5000 {
		want = append(want, words[random.Uint64()%uint64(len(words))])
	}
	if got := Append([]byte("before"), len(want)-1, 4, 9); string(got) != strings.Join(want, " ") {
		t.Errorf("the text begins %.60q", got)
	}
}

func BenchmarkAppend(b *testing.B) {
	var text []byte
	for b.Loop() {
		text = Append(text[:0], 10_000, 1, 1)
	}
	b.SetBytes(int64(len(text)))
}

func TestText(t *testing.T) {
	for count := range 50 {
		text := Text(count, 7)
		if len(strings.Fields(text)) != count || text != strings.Join(strings.Fields(text), " ") {
			t.Errorf("%d words are %q", count, text)
		}
		if !strings.HasPrefix(Text(count+1, 7), text) {
			t.Errorf("%d words do not start %d, so a clipped prompt would share nothing", count, count+1)
		}
	}
	if a, b := Append(nil, 20, 5, 1), Append(nil, 20, 5, 2); string(a) == string(b) || !strings.HasPrefix(string(b), Word(5)+" ") {
		t.Errorf("two seeds after one first word give %q and %q", a, b)
	}
}
