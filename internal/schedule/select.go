// Package schedule chooses the requests of a run and gives each its time. It is
// arithmetic only: the same trace, options and seed give the same schedule.
package schedule

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/mix"
	"github.com/tokentape/tokentape/internal/workload"
)

// Selection says which of a trace's requests to send, and how many times.
// Zero values select everything once.
type Selection struct {
	Filter
	Sample float64 // the share of sessions to keep
	Users  float64 // copies of each session; fractions sample whole sessions
	// Replicas is the factor of Users that comes from a change in their number.
	Replicas float64
	MaxGap   time.Duration
	Seed     uint64
}

// Item is one request to send.
type Item struct {
	*workload.Request
	Copy, Pass int
	Due        time.Duration // from the start of the run

	// The items of Request.Parent and Request.After in the same copy and pass;
	// nil if they were not selected.
	ParentItem, AfterItem *Item
	// Think is how long after AfterItem's end the client sent it, at the run's speed.
	Think time.Duration
}

// ParseReplicas reads "6:1": recorded on six replicas, and replayed on one.
// The empty string is one to one.
func ParseReplicas(text string) (recorded, replayed float64, ok bool) {
	before, after, _ := strings.Cut(cmp.Or(text, "1:1"), ":")
	n, _ := strconv.Atoi(before)
	m, _ := strconv.Atoi(after)
	return float64(n), float64(m), n > 0 && m > 0
}

// pass returns one pass over the requests at the recorded pace, in order of time.
// A limit counts requests before copies are made, so that more users are more load.
func (s Selection) pass(requests []*workload.Request, limit int) []Item {
	keep := func(share float64, seed uint64) {
		kept := chooseSessions(requests, share, seed)
		requests = slices.DeleteFunc(slices.Clone(requests), func(r *workload.Request) bool { return !kept[r.Session.Root] })
	}
	if s.Sample > 0 {
		keep(s.Sample, mix.Of(s.Seed, 1))
	}
	users := cmp.Or(s.Users, 1)
	if limit > 0 {
		if 0 < s.Replicas && s.Replicas < 1 {
			keep(s.Replicas, mix.Of(s.Seed, 2))
			users /= s.Replicas
		}
		requests = requests[:min(limit, len(requests))]
	}
	if len(requests) == 0 {
		return nil
	}
	offsets := make([]time.Duration, len(requests))
	for i := 1; i < len(requests); i++ {
		gap := requests[i].Arrival - requests[i-1].Arrival
		if s.MaxGap > 0 {
			gap = min(gap, s.MaxGap)
		}
		offsets[i] = offsets[i-1] + gap
	}

	whole := int(users + 1e-9)
	partly := chooseSessions(requests, users-float64(whole), mix.Of(s.Seed, 2))
	// Copies move far enough not to arrive in lockstep, and little enough that
	// the peaks stay where they were.
	reach := min(offsets[len(offsets)-1]/10, 30*time.Second)
	var items []Item
	for n := 0; n <= whole; n++ {
		for i, r := range requests {
			if n == whole && !partly[r.Session.Root] {
				continue
			}
			item := Item{Request: r, Copy: n, Due: offsets[i]}
			if n > 0 {
				item.Due += time.Duration(mix.Fraction(mix.Of(s.Seed, r.Session.Root.Key, uint64(n))) * float64(reach))
			}
			items = append(items, item)
		}
	}
	slices.SortStableFunc(items, func(a, b Item) int { return cmp.Compare(a.Due, b.Due) })
	if len(items) > 0 {
		first := items[0].Due
		for i := range items {
			items[i].Due -= first
		}
	}
	return items
}

// chooseSessions picks a share of the sessions, each with those that it spawned.
func chooseSessions(requests []*workload.Request, share float64, seed uint64) map[*workload.Session]bool {
	chosen := map[*workload.Session]bool{}
	var roots []*workload.Session
	for _, r := range requests {
		if _, met := chosen[r.Session.Root]; !met {
			chosen[r.Session.Root] = false
			roots = append(roots, r.Session.Root)
		}
	}
	slices.SortFunc(roots, func(a, b *workload.Session) int { return cmp.Compare(mix.Of(seed, a.Key), mix.Of(seed, b.Key)) })
	for _, s := range roots[:int(math.Round(max(0, share)*float64(len(roots))))] {
		chosen[s] = true
	}
	return chosen
}
