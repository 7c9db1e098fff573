package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tokentape/tokentape/internal/workload"
)

// maxItems keeps a slip of the finger from filling the memory.
const maxItems = 20_000_000

// maxSeconds is well short of where a time.Duration wraps round to the past.
const maxSeconds = 20 * 365 * 24 * 3600

// Options are everything that decides a schedule.
type Options struct {
	Selection
	Arrivals
	Speed    float64       // divides the recorded times
	Closed   bool          // a closed loop: items have an order and no times
	Limit    int           // with Loop, of all items; without, of the requests that are copied
	Duration time.Duration // with Loop, how much to schedule
	Loop     bool
}

// Schedule is the items of a run, in order of time.
type Schedule struct {
	Items    []*Item
	From, To time.Duration // the window; To is zero if it is open
	// Endless is set if only the clock can end the run: call Extend for more.
	Endless bool

	options Options
	pass    []Item // at the recorded pace
	period  time.Duration
	passes  int
}

// New schedules a plan's requests.
func New(plan *workload.Plan, o Options) (*Schedule, error) {
	s := &Schedule{options: o}
	var requests []*workload.Request
	requests, s.From, s.To = o.apply(plan.Requests)
	limit := o.Limit
	if o.Loop {
		limit = 0
	}
	if float64(min(len(requests), cmp.Or(limit, len(requests))))*o.Users > maxItems {
		return nil, errTooMany
	}
	if s.pass = o.pass(requests, limit); len(s.pass) == 0 {
		return nil, ErrNothingSelected
	}
	// The next pass begins one average gap after the last request.
	span := s.pass[len(s.pass)-1].Due
	s.period = cmp.Or(span+span/time.Duration(max(len(s.pass)-1, 1)), time.Second)

	count := s.count()
	if count > maxItems {
		return nil, errTooMany
	}
	if s.length(count) > maxSeconds {
		return nil, errors.New("at that speed or rate the run would take decades")
	}
	for len(s.Items) < int(count) {
		s.Extend()
	}
	s.Items = s.Items[:int(count)]
	if o.generated() {
		for i, due := range o.Times(len(s.Items), o.Seed) {
			s.Items[i].Due = due
		}
	}
	for o.Loop && o.Duration > 0 && len(s.Items) > 1 && s.Items[len(s.Items)-1].Due > o.Duration {
		s.Items = s.Items[:len(s.Items)-1]
	}
	return s, nil
}

var errTooMany = fmt.Errorf("that is more than %d requests; select fewer", maxItems)

// length is about how many seconds the last of count items is due after the start.
func (s *Schedule) length(count float64) float64 {
	switch o := s.options; {
	case o.generated():
		return count / min(o.rateAt(0), o.rateAt(1))
	case o.Closed:
		return 0
	default:
		return math.Ceil(count/float64(len(s.pass))) * s.period.Seconds() / cmp.Or(o.Speed, 1)
	}
}

// count is how many items to make at the start.
func (s *Schedule) count() float64 {
	o, pass := s.options, float64(len(s.pass))
	count := math.Inf(1)
	switch {
	case !o.Loop:
		return pass
	case o.Duration == 0:
	case o.generated():
		count = max(1, o.countIn(o.Duration))
	case !o.Closed:
		count = pass * math.Ceil(float64(o.Duration)*cmp.Or(o.Speed, 1)/float64(s.period))
	case o.Limit == 0:
		count, s.Endless = pass, true
	}
	if o.Limit > 0 {
		count = min(count, float64(o.Limit))
	}
	return count
}

// Extend adds one more pass and returns its items.
func (s *Schedule) Extend() []*Item {
	type identity struct {
		request *workload.Request
		copy    int
	}
	speed := cmp.Or(s.options.Speed, 1)
	scaled := func(d time.Duration) time.Duration { return time.Duration(math.Round(float64(d) / speed)) }
	items := append([]Item(nil), s.pass...)
	index := make(map[identity]int, len(items))
	start := len(s.Items)
	for i := range items {
		item := &items[i]
		index[identity{item.Request, item.Copy}] = i
		if j, selected := index[identity{item.Parent, item.Copy}]; selected {
			item.ParentItem = &items[j]
		}
		if j, selected := index[identity{item.After, item.Copy}]; selected {
			item.AfterItem = &items[j]
			item.Think = scaled(max(0, s.pass[i].Due-s.pass[j].Due-item.After.Duration()))
		}
		item.Pass, item.Due = s.passes, scaled(item.Due+time.Duration(s.passes)*s.period)
		if s.options.Closed {
			item.Due = 0
		}
		s.Items = append(s.Items, item)
	}
	s.passes++
	return s.Items[start:]
}
