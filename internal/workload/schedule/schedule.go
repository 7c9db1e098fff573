package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"sort"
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

// Schedule is the items of a run, in order of time. It holds one pass, however
// many there are, and is safe for concurrent use.
type Schedule struct {
	From, To time.Duration // the window; To is zero if it is open
	// Endless is set if only the clock can end the run. Len is then one pass, and
	// Item goes on beyond it.
	Endless bool
	// TokenRatio is the tokens of a pass over those that the shares of sessions
	// stand for. It is not 1 where whole sessions cannot add up to them.
	TokenRatio float64

	requests Requests
	options  Options
	pass     []slot
	period   time.Duration
	shift    time.Duration // the most that a copy is later than its original
	items    int
	times    *Times // if they are generated
}

// Item is one request to send.
type Item struct {
	*workload.Request
	Copy, Pass int
	Due        time.Duration // from the start of the run

	// The items of Request.Parent and Request.After in the same copy and pass, as
	// indexes in the schedule that are below this item's; workload.None if they
	// were not selected.
	ParentItem, AfterItem int
	// Think is how long after AfterItem's end the client sent it, at the run's speed.
	Think time.Duration
}

// New schedules a workload's requests.
func New(w Requests, o Options) (*Schedule, error) {
	s := &Schedule{requests: o.allow(w), options: o}
	var requests []candidate
	requests, s.From, s.To = o.apply(s.requests)
	limit := o.Limit
	if o.Loop {
		limit = 0
	}
	var items float64
	for _, part := range s.byFactor(requests[:min(len(requests), cmp.Or(limit, len(requests)))]) {
		items += float64(len(part.requests)) * part.factor * cmp.Or(o.Users, 1)
	}
	if items > maxItems {
		return nil, errTooMany
	}
	s.choose(requests, limit)
	if len(s.pass) == 0 {
		return nil, ErrNothingSelected
	}
	// The next pass begins one average gap after the last request.
	span := s.pass[len(s.pass)-1].due
	s.period = cmp.Or(span+span/time.Duration(max(len(s.pass)-1, 1)), time.Second)

	count := s.count()
	if count > maxItems {
		return nil, errTooMany
	}
	if s.length(count) > maxSeconds {
		return nil, errors.New("at that speed or rate the run would take decades")
	}
	s.items = int(count)
	if o.generated() {
		s.times = o.Times(s.items, o.Seed)
	}
	for o.Loop && o.Duration > 0 && s.items > 1 && s.Due(s.items-1) > o.Duration {
		s.items--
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

// count is how many items there are, or one pass of an endless run.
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

// Sized returns the same schedule, with its requests taken from a sizing of its workload.
func (s *Schedule) Sized(sizing *workload.Sizing) *Schedule {
	sized := *s
	sized.requests = s.options.allow(sizing)
	return &sized
}

// FirstAfter is the index of the first item that is due after a time, or Len if none is.
func (s *Schedule) FirstAfter(t time.Duration) int {
	return sort.Search(s.items, func(i int) bool { return s.Due(i) > t })
}

// Len is the number of items.
func (s *Schedule) Len() int { return s.items }

// Due is Item(i).Due, at less cost.
func (s *Schedule) Due(i int) time.Duration {
	switch {
	case s.times != nil:
		return s.times.At(i)
	case s.options.Closed:
		return 0
	}
	return s.scaled(s.pass[i%len(s.pass)].due + time.Duration(i/len(s.pass))*s.period)
}

func (s *Schedule) scaled(d time.Duration) time.Duration {
	return time.Duration(math.Round(float64(d) / cmp.Or(s.options.Speed, 1)))
}

// Item makes the ith item.
func (s *Schedule) Item(i int) *Item {
	at, start := s.pass[i%len(s.pass)], i-i%len(s.pass)
	item := &Item{
		Request: s.requests.Request(int(at.request)), Copy: int(at.copy), Pass: i / len(s.pass), Due: s.Due(i),
		ParentItem: workload.None, AfterItem: workload.None,
	}
	if at.parent != workload.None {
		item.ParentItem = start + int(at.parent)
	}
	if at.after != workload.None {
		item.AfterItem = start + int(at.after)
		item.Think = s.scaled(max(0, at.due-s.pass[at.after].due-s.requests.Request(item.After).Duration()))
	}
	return item
}

// All yields the first Len items.
func (s *Schedule) All() iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		for i := 0; i < s.items && yield(s.Item(i)); i++ {
		}
	}
}
