package workload

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// rebuilt returns what replay sends for some one-message chats, each a session with its own salt.
func rebuilt(t *testing.T, texts ...string) (sent []string) {
	var all records
	for i, text := range texts {
		record := counted(len(strings.Fields(text))+7, say("user", text))
		record.Arrival = int64(i) * 1e6
		all = append(all, record)
	}
	for r := range load(t, all.in(trace.ModeShape)).All() {
		body := must(r.API.Parse(build(r, Variant{Shared: 1, Private: uint64(2 + r.Index)}, SaltField)))
		sent = append(sent, body.Messages[0].Parts[0].Text.Value)
	}
	return sent
}

func TestTextThatGrowsBeginsWithAllOfItsLastVersion(t *testing.T) {
	texts := []string{filler.Text(300, 0)}
	for i, words := range []int{3, 4, 90, 2, 41, 200, 5} {
		texts = append(texts, texts[i]+" "+filler.Text(words, uint64(i+1)))
	}
	sent := rebuilt(t, texts...)
	for i, text := range sent {
		if got, want := len(strings.Fields(text)), len(strings.Fields(texts[i])); got != want {
			t.Errorf("version %d has %d words, want %d", i, got, want)
		}
		if i > 0 && !strings.HasPrefix(text, sent[i-1]+" ") {
			t.Errorf("version %d does not begin with the one before", i)
		}
	}
}

func TestEndingsThatDifferAreNotTakenForGrowth(t *testing.T) {
	var texts []string
	for i, words := range []int{2, 5, 3, 7, 4} {
		texts = append(texts, filler.Text(300, 0)+" "+filler.Text(words, uint64(i+1)))
	}
	sent := rebuilt(t, texts...)
	for i, text := range sent {
		for j, other := range sent {
			if i != j && strings.HasPrefix(text, other) {
				t.Errorf("text %d begins with all of text %d", i, j)
			}
		}
	}
}
