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

	"github.com/tokentape/tokentape/internal/base/mix"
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
	// RemoteMedia lets the requests be sent that name a URL for the server to fetch.
	RemoteMedia bool
}

// allow lifts the skips that the selection overrides. It comes before the filter,
// since a request that is sent counts towards the peak.
func (s Selection) allow(requests Requests) Requests {
	if s.RemoteMedia {
		return withRemoteMedia{requests}
	}
	return requests
}

type withRemoteMedia struct{ Requests }

func (w withRemoteMedia) Request(i int) *workload.Request {
	r := w.Requests.Request(i)
	if r.Skip == workload.SkipRemote {
		r.Skip = ""
	}
	return r
}

// slot is an item's place in a pass, at the recorded pace.
type slot struct {
	due           time.Duration
	request, copy int32
	parent, after int32 // slots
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
func (s Selection) pass(requests []candidate, limit int) []slot {
	keep := func(share float64, seed uint64) {
		kept := chooseSessions(requests, share, seed)
		requests = slices.DeleteFunc(requests, func(c candidate) bool { return !kept[c.root] })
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
	s.closeGaps(requests)
	slots := s.copies(requests, users)
	link(slots, requests)
	return slots
}

// closeGaps counts arrivals from the first, with no gap over MaxGap.
func (s Selection) closeGaps(requests []candidate) {
	var offset time.Duration
	previous := requests[0].arrival
	for i := range requests {
		gap := requests[i].arrival - previous
		if s.MaxGap > 0 {
			gap = min(gap, s.MaxGap)
		}
		offset += gap
		previous, requests[i].arrival = requests[i].arrival, offset
	}
}

// copies returns slots whose request is still a place among the candidates.
func (s Selection) copies(requests []candidate, users float64) []slot {
	whole := int(users + 1e-9)
	partly := chooseSessions(requests, users-float64(whole), mix.Of(s.Seed, 2))
	count := whole * len(requests)
	for _, c := range requests {
		if partly[c.root] {
			count++
		}
	}
	// Copies move far enough not to arrive in lockstep, and little enough that
	// the peaks stay where they were.
	reach := min(requests[len(requests)-1].arrival/10, 30*time.Second)
	slots := make([]slot, 0, count)
	for n := 0; n <= whole; n++ {
		for i, c := range requests {
			if n == whole && !partly[c.root] {
				continue
			}
			if n > 0 {
				c.arrival += time.Duration(mix.Fraction(mix.Of(s.Seed, c.rootKey, uint64(n))) * float64(reach))
			}
			slots = append(slots, slot{due: c.arrival, request: int32(i), copy: int32(n)})
		}
	}
	slices.SortFunc(slots, func(a, b slot) int {
		return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.copy, b.copy), cmp.Compare(a.request, b.request))
	})
	for i := len(slots) - 1; i >= 0; i-- {
		slots[i].due -= slots[0].due
	}
	return slots
}

// link gives each slot its request's index, and the earlier slots of its copy that it follows.
func link(slots []slot, requests []candidate) {
	var copies int
	for _, s := range slots {
		copies = max(copies, int(s.copy)+1)
	}
	placed := slices.Repeat([]int32{workload.None}, copies*len(requests))
	for i := range slots {
		s := &slots[i]
		inCopy, c := placed[int(s.copy)*len(requests):], requests[s.request]
		slotOf := func(index int32) int32 {
			at, selected := slices.BinarySearchFunc(requests, index, func(c candidate, index int32) int { return cmp.Compare(c.index, index) })
			if !selected {
				return workload.None
			}
			return inCopy[at]
		}
		inCopy[s.request] = int32(i)
		s.request, s.parent, s.after = c.index, slotOf(c.parent), slotOf(c.after)
	}
}

// chooseSessions picks a share of the sessions, each with those that it spawned.
// The result is by the index of the root.
func chooseSessions(requests []candidate, share float64, seed uint64) []bool {
	var sessions int32
	for _, c := range requests {
		sessions = max(sessions, c.root+1)
	}
	chosen := make([]bool, sessions)
	if share <= 0 {
		return chosen
	}
	type root struct {
		rank  uint64
		index int32
	}
	roots := make([]root, 0, min(int(sessions), len(requests)))
	for _, c := range requests {
		if !chosen[c.root] {
			chosen[c.root], roots = true, append(roots, root{mix.Of(seed, c.rootKey), c.root})
		}
	}
	slices.SortFunc(roots, func(a, b root) int { return cmp.Compare(a.rank, b.rank) })
	for _, r := range roots[int(math.Round(share*float64(len(roots)))):] {
		chosen[r.index] = false
	}
	return chosen
}
