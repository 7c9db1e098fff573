package filler

import (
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
