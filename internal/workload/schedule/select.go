// Package schedule chooses the requests of a run and gives each its time. It is
// arithmetic only: the same trace, options and seed give the same schedule.
package schedule

import (
	"cmp"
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
	Sample     float64 // the share of sessions to keep
	Users      float64 // copies of each session; fractions sample whole sessions
	ClassUsers ClassUsers
	// Replicas is the factor of Users that comes from a change in their number.
	Replicas float64
	MaxGap   time.Duration
	Pauses   workload.Pauses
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

// choose fills in one pass over the requests at the recorded pace, in order of time.
// A limit counts requests before copies are made, so that more users are more load.
func (s *Schedule) choose(requests []candidate, limit int) {
	o := &s.options
	s.TokenRatio = 1
	before := tokensOf(requests)
	requests = o.sampled(requests)
	s.noteRatio(tokensOf(requests), before*cmp.Or(o.Sample, 1))

	users := cmp.Or(o.Users, 1)
	if limit > 0 {
		if 0 < o.Replicas && o.Replicas < 1 {
			requests = keep(requests, o.Replicas, mix.Of(o.Seed, 2))
			users /= o.Replicas
		}
		requests = requests[:min(limit, len(requests))]
	}
	if len(requests) == 0 {
		return
	}
	o.closeGaps(requests)
	// Copies move far enough not to arrive in lockstep, and little enough that
	// the peaks stay where they were.
	s.shift = min(requests[len(requests)-1].arrival/10, 30*time.Second)
	var copies [][]int32
	var sent, wanted float64
	for _, part := range s.byFactor(requests) {
		copies = append(copies, o.copiesOf(part.requests, users*part.factor))
		wanted += users * part.factor * tokensOf(part.requests)
	}
	s.pass = s.spread(requests, copies)
	for _, at := range s.pass {
		sent += float64(requests[at.request].tokens)
	}
	s.noteRatio(sent, wanted)
	link(s.pass, requests)
}

func (s *Schedule) noteRatio(tokens, wanted float64) {
	if wanted > 0 {
		s.TokenRatio *= tokens / wanted
	}
}

func tokensOf(requests []candidate) (tokens float64) {
	for _, c := range requests {
		tokens += float64(c.tokens)
	}
	return tokens
}

func (s Selection) sampled(requests []candidate) []candidate {
	if s.Sample == 0 {
		return requests
	}
	return keep(requests, s.Sample, mix.Of(s.Seed, 1))
}

func keep(requests []candidate, share float64, seed uint64) []candidate {
	kept := chooseSessions(requests, share, seed)
	return slices.DeleteFunc(requests, func(c candidate) bool { return !kept[c.root] })
}

// closeGaps counts arrivals from the first, with no pause of the recording and no gap over MaxGap.
func (s Selection) closeGaps(requests []candidate) {
	var offset time.Duration
	previous := requests[0].arrival
	for i := range requests {
		gap := requests[i].arrival - previous - s.Pauses.Within(previous, requests[i].arrival)
		if s.MaxGap > 0 {
			gap = min(gap, s.MaxGap)
		}
		offset += gap
		previous, requests[i].arrival = requests[i].arrival, offset
	}
}

// spread gives each copy of a request a slot, up to shift later than the original.
// Copies are counted by the part that byFactor gave, and then by root.
// A slot's request is still a place among the candidates.
func (s *Schedule) spread(requests []candidate, copies [][]int32) []slot {
	count := 0
	for _, c := range requests {
		count += int(copies[c.part][c.root])
	}
	slots := make([]slot, 0, count)
	for i, c := range requests {
		for n := range copies[c.part][c.root] {
			due := c.arrival
			if n > 0 {
				due += time.Duration(mix.Fraction(mix.Of(s.options.Seed, c.rootKey, uint64(n))) * float64(s.shift))
			}
			slots = append(slots, slot{due: due, request: int32(i), copy: n})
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
