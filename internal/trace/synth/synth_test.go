package synth

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/workload"
)

type records []*format.Record

func (r records) Len() int                         { return len(r) }
func (r records) At(i int) (*format.Record, error) { return r[i], nil }

func loaded(t *testing.T, s Spec) *workload.Workload {
	t.Helper()
	var all records
	if err := s.Write(func(r *format.Record) error { all = append(all, r); return nil }); err != nil {
		t.Fatal(err)
	}
	p, err := workload.Load(t.Context(), all)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestSessionsShareThePrefixAndNoMore(t *testing.T) {
	const requests, context = 10, 1000
	for _, dialect := range []*api.API{api.Chat, api.Completions} {
		for _, shared := range []int{0, 1, 100, 500, 777, 999, context} {
			p := loaded(t, Spec{API: dialect, Requests: requests, Turns: 1, Context: context, SharedPrefix: shared, MaxTokens: 5, Rate: 1})
			reused := *p.Reuse() * requests * context / (requests - 1)
			if reused > float64(shared)+1 || reused < float64(shared)-1 {
				t.Errorf("%s: %.1f tokens are shared, want %d", dialect.Name, reused, shared)
			}
		}
	}
}

func TestTurnsFollowEachOtherAtTheRate(t *testing.T) {
	p := loaded(t, Spec{API: api.Chat, Requests: 1000, Turns: 3, Context: 8, MaxTokens: 2, Rate: 50})
	var followUps int
	for r := range p.All() {
		if r.Parent == workload.None {
			continue
		}
		if parent := p.Request(r.Parent); parent.Session == r.Session && *r.Recorded.Prompt == *parent.Recorded.Prompt+2+FollowUpTokens {
			followUps++
		}
	}
	span := p.Request(999).Arrival.Seconds()
	if p.Sessions != 334 || followUps != 666 || span < 18 || span > 22 {
		t.Errorf("%d sessions, %d follow-ups, %.1f s", p.Sessions, followUps, span)
	}
}

func TestPromptReadsTheSameHoweverItWasSaved(t *testing.T) {
	for saved, complaint := range map[string]string{
		"é\nb": "", "\uFEFFé\r\nb\r\n\r\n": "", "\né\rb\r": "",
		"\xff\xfe\xe9\x00\r\x00\n\x00b\x00": "", "\xfe\xff\x00\xe9\x00\n\x00b": "",
		"\xe9\nb": "not UTF-8", "a\x00b\x00": "not UTF-8", "\uFEFF \r\n": "is empty",
	} {
		path := filepath.Join(t.TempDir(), "prompt.txt")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := ReadPrompt(path)
		if complaint == "" && got != "é\nb" || complaint != "" && (err == nil || !strings.Contains(err.Error(), complaint)) {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
}

func TestSessionsStartAndEndThroughoutTheTrace(t *testing.T) {
	for _, c := range []struct{ requests, turns, sessions, mostUnderWay int }{
		{20, 2, 10, 10}, {7, 7, 1, 1}, {100, 1, 100, 1}, {1000, 2, 500, 16}, {1001, 4, 251, 16}, {4000, 10, 400, 40},
	} {
		taken, middle := map[int]int{}, make([]int, c.turns)
		var n, underWay, most int
		for session, turn := range (Spec{Requests: c.requests, Turns: c.turns}).order {
			if taken[session] != turn {
				t.Fatalf("%+v: session %d takes turn %d after %d turns", c, session, turn, taken[session])
			}
			if taken[session]++; turn == 0 {
				underWay++
			}
			if most = max(most, underWay); turn == c.turns-1 {
				underWay--
			}
			if n++; n > c.requests/4 && n <= c.requests/2 {
				middle[turn]++
			}
		}
		if n != c.requests || len(taken) != c.sessions || most > c.mostUnderWay {
			t.Errorf("%+v: %d requests in %d sessions, %d at once", c, n, len(taken), most)
		}
		if c.sessions > turnGap && slices.Max(middle)-slices.Min(middle) > 1 {
			t.Errorf("%+v: the second quarter's turns are %v", c, middle)
		}
	}
}
