package schedule

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/workload"
)

type loaded []*workload.Request

func (p loaded) Len() int                        { return len(p) }
func (p loaded) Request(i int) *workload.Request { return p[i] }

// conversations take turns, a second apart.
func conversations(n, turns int) (requests loaded) {
	for i := range n * turns {
		r := &workload.Request{Arrival: time.Duration(i) * time.Second, Parent: workload.None, After: workload.None, Replies: 1, PromptTokens: 10}
		if i < n {
			r.Session = workload.Session{Index: i, Key: uint64(i), RootIndex: i, RootKey: uint64(i)}
		} else {
			r.Parent, r.After, r.Session = i-n, i-n, requests[i-n].Session
		}
		requests = append(requests, r)
	}
	return requests
}

func items(t *testing.T, requests loaded, o Options) []*Item {
	t.Helper()
	s, err := New(requests, o)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(s.All())
}

func TestASampleIsWholeSessionsChosenByTheSeed(t *testing.T) {
	sample := func(seed uint64) map[int]int {
		turns := map[int]int{}
		for _, item := range items(t, conversations(100, 3), Options{Selection: Selection{Sample: 0.1, Seed: seed}}) {
			turns[item.Session.Index]++
		}
		return turns
	}
	chosen := sample(1)
	for session, turns := range chosen {
		if turns != 3 {
			t.Errorf("session %d kept %d of its 3 turns", session, turns)
		}
	}
	if len(chosen) != 10 || !maps.Equal(chosen, sample(1)) || maps.Equal(chosen, sample(2)) {
		t.Errorf("want the same 10 sessions from one seed and others from another; got %v, %v and %v", chosen, sample(1), sample(2))
	}
}

func TestCopiesAreShiftedAndKeepTheirOwnPaceAndParents(t *testing.T) {
	all := items(t, conversations(10, 3), Options{Selection: Selection{Users: 2.5}, Loop: true, Limit: 150})
	for i, item := range all {
		if i > 0 && item.Due <= all[i-1].Due {
			t.Errorf("item %d is due at %v, and the one before it at %v", i, item.Due, all[i-1].Due)
		}
		if item.Pass != i/75 {
			t.Errorf("item %d is in pass %d; a pass has 75", i, item.Pass)
		}
		if item.Parent == workload.None {
			continue
		}
		if p := all[item.ParentItem]; p.Copy != item.Copy || p.Pass != item.Pass || item.Due-p.Due != 10*time.Second {
			t.Errorf("item %d does not follow its own copy's turn by 10s", i)
		}
	}
}

func TestThePeakIsByTokensOrByRequests(t *testing.T) {
	requests := conversations(6, 1)
	requests[1].PromptTokens, requests[4].Arrival = 100, 3500*time.Millisecond
	var demands []Demand
	for _, r := range requests {
		demands = append(demands, DemandOf(r))
	}
	for by, want := range map[string]Window{ByTokens: {time.Second, 1, 100}, ByRequests: {3 * time.Second, 2, 20}} {
		if got := Busiest(demands, time.Second, by); got != want {
			t.Errorf("by %s: got %+v, want %+v", by, got, want)
		}
	}
}

func TestRemoteMediaCountsTowardsThePeakIfItIsSent(t *testing.T) {
	for allowed, want := range map[bool]time.Duration{false: 0, true: 2 * time.Second} {
		requests := conversations(4, 1)
		requests[2].PromptTokens, requests[2].Skip = 100, workload.SkipRemote
		peak := items(t, requests, Options{Selection: Selection{Filter: Filter{Peak: time.Second}, RemoteMedia: allowed}})
		if len(peak) != 1 || peak[0].Arrival != want || peak[0].Skip != "" {
			t.Errorf("with RemoteMedia %v, the peak begins with %+v; want only the request at %v, and sent", allowed, peak[0].Request, want)
		}
	}
}

func TestALimitCountsRequestsBeforeCopiesAreMade(t *testing.T) {
	for _, c := range []struct {
		Selection
		want int
	}{
		{Selection{}, 60}, {Selection{Users: 2}, 120}, {Selection{Users: 0.5}, 30},
		{Selection{Users: 0.25, Replicas: 0.25}, 60}, {Selection{Users: 0.5, Replicas: 0.25}, 120},
	} {
		if got := len(items(t, conversations(400, 1), Options{Selection: c.Selection, Limit: 60})); got != c.want {
			t.Errorf("%+v: got %d requests, want %d", c.Selection, got, c.want)
		}
	}
}

// skewed gives the first sessions a hundred times the tokens of the rest, which vary.
func skewed(sessions, heavy int) loaded {
	requests := conversations(sessions, 2)
	for _, r := range requests {
		r.PromptTokens = 50 + r.Session.Index*7%40
		if r.Session.Index < heavy {
			r.PromptTokens *= 100
		}
	}
	return requests
}

func TestASampleKeepsItsShareOfTheTokens(t *testing.T) {
	requests := skewed(400, 40)
	total := 0
	for _, r := range requests {
		total += r.PromptTokens
	}
	for _, s := range []Selection{{Sample: 0.1}, {Sample: 0.85}, {Users: 1.0 / 3, Replicas: 1.0 / 3}, {Users: 1.25}, {Sample: 0.5, Users: 0.5}} {
		share := cmp.Or(s.Sample, 1) * cmp.Or(s.Users, 1)
		for s.Seed = range 20 {
			selected, tokens := items(t, requests, Options{Selection: s}), 0
			for _, item := range selected {
				tokens += item.PromptTokens
			}
			if math.Abs(float64(tokens)/float64(total)/share-1) > 0.03 || math.Abs(float64(len(selected))-800*share) > 1 {
				t.Errorf("%+v: %d requests with %d of %d tokens", s, len(selected), tokens, total)
			}
		}
	}
}

func TestASampleThatCannotKeepItsShareSaysHowFarOffItIs(t *testing.T) {
	s, err := New(skewed(10, 1), Options{Selection: Selection{Sample: 0.5}})
	if err != nil || math.Abs(s.TokenRatio-1) < 0.7 {
		t.Errorf("one session has nine tenths of the tokens, and half of the sessions have %v times half (%v)", s.TokenRatio, err)
	}
}

func TestThePastHasTheWindowsSessionsAsOftenAsTheWindow(t *testing.T) {
	requests := conversations(100, 3)
	s, err := New(requests, Options{Selection: Selection{Filter: Filter{From: 250 * time.Second}, Users: 1.5}})
	if err != nil {
		t.Fatal(err)
	}
	copies := func(s *Schedule) map[int]int {
		bySession := map[int]int{}
		for item := range s.All() {
			bySession[item.Session.Index] = max(bySession[item.Session.Index], item.Copy+1)
		}
		return bySession
	}
	before, total := copies(s.Past()), 0
	for session, n := range copies(s) {
		if before[session] != n {
			t.Errorf("session %d has %d copies in the window and %d before it", session, n, before[session])
		}
	}
	for _, n := range before {
		total += n
	}
	if total != 150 {
		t.Errorf("the past has %d sessions, want 150", total)
	}
}
