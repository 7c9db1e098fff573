package compare

import (
	"fmt"

	"github.com/tokentape/tokentape/internal/render/words"
)

// pairable reports whether the requests that the sides share can stand for them.
func (r *Result) pairable(base, next *Side, shared int) bool {
	switch {
	case base.recorded && next.recorded:
		return false // what both hold is one event, not two tries at it
	case base.Record.Contract.Workload.Hash == next.Record.Contract.Workload.Hash:
		return shared > 0
	}
	return shared > 0 && 2*shared >= min(r.Base.Traffic.Requests, r.New.Traffic.Requests)
}

func (r *Result) noteUnpaired(shared int) {
	common := "no request"
	if shared > 0 {
		common = "only " + words.Some(shared, "request")
	}
	r.notef("the sides have %s in common, so each is resampled by itself; that shows whether latency changed, not whether the traffic or the deployment changed it", common)
}

// alone is a side's completed requests, in order of time.
func alone(s *Side) *pairing {
	p, _ := pairUp(s, s)
	p.single = true
	for i := range p.pairs {
		p.pairs[i].first[1] = 0
	}
	return p
}

// samples are a figure's values. Paired sides share one series, and unpaired ones have one each.
type samples struct{ base, next *series }

func gather(f Figure, pairings ...*pairing) samples {
	s := collect(pairings[0], f)
	if len(pairings) == 1 {
		return samples{s, s}
	}
	return samples{s, collect(pairings[1], f)}
}

func (s samples) paired() bool { return s.base == s.next }

func (s samples) observations() (base, next *observations) {
	if s.paired() {
		return &s.base.base, &s.base.next
	}
	return &s.base.base, &s.next.base
}

func (s samples) requests() int { return min(s.base.pairs, s.next.pairs) }

// blocks is how many independent pieces a statistic rests on. Pairing cancels the bursts
// in the arrivals; without it, the mean and the tail are made by the few blocks that hold one.
func (s samples) blocks(percentile float64) float64 {
	n := min(float64(s.base.pairs)/float64(s.base.block), float64(s.next.pairs)/float64(s.next.block))
	switch {
	case s.paired():
		return n
	case percentile >= 90:
		return min(n, burstsInTail)
	}
	return min(n, burstsInBody)
}

// With these, nine intervals in ten hold the truth on a modelled queue that is up to 70% busy.
const burstsInBody, burstsInTail = 7, 5

// undone is the share of each side's requests that a gate on a count is about, and its change.
func (r *Result) undone(gate string) (before, after, low, high float64) {
	a, b := r.Base.Traffic, r.New.Traffic
	before, after = a.FailedShare, b.FailedShare
	if gate == gateSkips {
		before, after = a.SkippedShare, b.SkippedShare
	}
	low, high = shareChange(before, a.Requests, after, b.Requests)
	return before, after, low, high
}

// testShare takes the place of counting new failures, where no request can be followed from one side to the other.
func (r *Result) testShare(g Gate) (verdict, reason string) {
	if r.Base.RequestThroughput == nil || *r.Base.RequestThroughput == 0 {
		return Inconclusive, "none of the requests had completed in the base"
	}
	before, after, low, high := r.undone(g.Metric)
	reason = fmt.Sprintf("%s of the requests, against the base's %s (%+.1f to %+.1f points)", words.Percent(&after), words.Percent(&before), 100*low, 100*high)
	switch {
	case low > g.limit:
		return Fail, reason
	case high <= g.limit, g.limit == 0: // no two samples show that a share did not rise at all
		return Pass, reason
	}
	return Inconclusive, reason + ", which straddles the limit"
}

// lostShare is how much rarer a figure has become among the requests. A group's size is free to change.
func (r *Result) lostShare(c Change) float64 {
	if !c.ofAll() {
		return 0
	}
	before := float64(c.BaseRequests) / float64(r.Base.Traffic.Requests)
	after := float64(c.NewRequests) / float64(r.New.Traffic.Requests)
	return 1 - after/before
}
