package schedule

import (
	"cmp"
	"slices"
	"time"
)

// Past is what the same selection would have sent before its window began, in
// order, or nil if the window begins with the trace. Its items' times mean nothing.
func (s *Schedule) Past() *Schedule {
	if s.From == 0 {
		return nil
	}
	o := s.options
	before := o.Filter
	before.From, before.To, before.Peak = 0, s.From, 0
	requests, _, _ := before.apply(s.requests)
	users := cmp.Or(o.Users, 1)
	requests = requests[max(0, len(requests)-int(maxItems/max(1, users*o.ClassUsers.Most()))):]
	if len(requests) == 0 {
		return nil
	}

	// A session that reaches into the window is sent as often as it is there. The
	// others are sampled and copied by the same rules.
	parts := s.byFactor(requests)
	copies := make([][]int32, len(parts))
	for i := range copies {
		copies[i] = make([]int32, rootCount(requests))
	}
	for _, at := range s.pass {
		r := s.requests.Request(int(at.request))
		if own, root := copies[o.ClassUsers.partOf(r.Class)], r.Session.RootIndex; root < len(own) {
			own[root] = max(own[root], at.copy+1)
		}
	}
	for i, part := range parts {
		others := slices.DeleteFunc(slices.Clone(part.requests), func(c candidate) bool { return copies[i][c.root] > 0 })
		for root, n := range o.copiesOf(o.sampled(others), users*part.factor) {
			copies[i][root] += n
		}
	}

	past := &Schedule{requests: s.requests, options: Options{Selection: o.Selection}, period: time.Second}
	past.pass = s.spread(requests, copies)
	past.items = len(past.pass)
	link(past.pass, requests)
	return past
}

// PassLen is the number of items in a whole pass.
func (s *Schedule) PassLen() int { return len(s.pass) }
