package cachemodel

import (
	"slices"
	"testing"

	"github.com/tokentape/tokentape/internal/base/mix"
)

// texts is a prompt of some named texts of 100 tokens each.
func texts(names string) (p Prompt) {
	var key uint64
	for i, name := range names {
		key = mix.Of(key, uint64(name))
		p = append(p, Step{Key: key, End: 100 * (i + 1)})
	}
	return p
}

func TestTheCPUTierKeepsWhatTheGPUEvicts(t *testing.T) {
	for offload, want := range map[int][2]int{0: {100, 0}, 300: {100, 0}, 1000: {200, 100}} {
		c := NewTiered(300, offload, 10)
		var hit, loaded int
		for _, names := range []string{"ab", "xy", "abc"} {
			var lease *Lease
			hit, loaded, lease = c.Start(texts(names))
			c.Release(lease)
		}
		if got := [2]int{hit, loaded}; got != want {
			t.Errorf("with a tier of %d: got %v, want %v", offload, got, want)
		}
	}
}

func TestAReplyIsHitAsFarAsItWasGenerated(t *testing.T) {
	for computed, want := range map[int]int{100: 100, 155: 150, 199: 190, 260: 200} {
		c := NewBounded(1000, 10)
		_, lease := c.Admit(Request{Prompt: texts("a")})
		c.Grow(lease, computed)
		if room := c.Room(); room != 1000-(computed+9)/10*10 {
			t.Errorf("%d tokens leave room for %d", computed, room)
		}
		c.ReleaseAs(lease, texts("ar"))
		if got := c.Match(texts("arq")); got != want || c.Room() != 1000 {
			t.Errorf("after %d tokens: matched %d, want %d; room for %d", computed, got, want, c.Room())
		}
	}
}

func TestAPromptNeedsNoRoomForWhatARunningOneHolds(t *testing.T) {
	c := NewBounded(1000, 10)
	_, lease := c.Admit(Request{Prompt: texts("ab")})
	running := c.Need(texts("ac"))
	if c.Release(lease); running != 100 || c.Need(texts("ac")) != 200 {
		t.Errorf("got %d and then %d", running, c.Need(texts("ac")))
	}
}

func TestRoutingByPrefixFollowsAGoodMatchUntilTheLoadIsUneven(t *testing.T) {
	r := NewRouter(ByPrefix, 2, 0, 0)
	var got []int
	for _, names := range []string{"sab", "scde", "scdef", "sabg"} { // the second shares a quarter
		got = append(got, r.Route(texts(names), 0))
	}
	if want := []int{0, 1, 1, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	followed := 0
	for r.Route(texts("sabg"), 0) == 0 {
		followed++
	}
	if followed != imbalanceOpen+1 {
		t.Errorf("it gave way after %d requests", followed)
	}
}

func TestTheOtherRoutings(t *testing.T) {
	for routing, want := range map[string][]int{RoundRobin: {0, 1, 2, 0, 1}, LeastLoaded: {0, 1, 2, 1, 2}} {
		r := NewRouter(routing, 3, 0, 0)
		var got []int
		for range want {
			replica := r.Route(nil, 0)
			if got = append(got, replica); replica > 0 {
				r.Done(replica)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", routing, got, want)
		}
	}
	r, used := NewRouter(BySession, 3, 0, 0), map[int]bool{}
	for session := range uint64(30) {
		replica := r.Route(nil, session)
		if used[replica] = true; r.Route(nil, session) != replica {
			t.Errorf("session %d moved", session)
		}
	}
	if len(used) != 3 {
		t.Errorf("sessions went to %v", used)
	}
}
