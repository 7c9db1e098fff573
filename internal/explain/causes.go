package explain

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/render/words"
)

// What changed in an incident.
const (
	Burst       = "burst"
	LongPrompts = "long_prompts"
	LostHits    = "lost_hits"
	LongReplies = "long_replies"
	Server      = "server" // nothing in the traffic
)

// What traffic asks of a server.
const (
	requests = iota
	uncached
	output
	resources
)

// A load is what some requests asked for.
type load struct {
	sum, squares   [resources]float64
	prompt, cached float64
}

func (l *load) add(a *arrival) {
	for resource, amount := range [resources]float64{1, float64(a.prompt - a.cached), float64(a.output)} {
		l.sum[resource] += amount
		l.squares[resource] += amount * amount
	}
	l.prompt, l.cached = l.prompt+float64(a.prompt), l.cached+float64(a.cached)
}

func (l *load) each(total float64) float64 { return total / max(1, l.sum[requests]) }

// traffic is the load of a stretch of time.
type traffic struct {
	seconds float64
	byClass map[int32]*load // -1 is all
}

func (t *traffic) add(a *arrival) {
	t.of(a.class).add(a)
	t.of(-1).add(a)
}

func (t *traffic) of(class int32) *load {
	if t.byClass == nil {
		t.byClass = map[int32]*load{}
	}
	if t.byClass[class] == nil {
		t.byClass[class] = &load{}
	}
	return t.byClass[class]
}

func between(all []arrival, from, to float64) []arrival {
	first := sort.Search(len(all), func(i int) bool { return all[i].at >= from })
	return all[first:sort.Search(len(all), func(i int) bool { return all[i].at > to })]
}

// lead is how long before a period its cause may have begun.
func (p period) lead() float64 { return (p.to - p.from) / 2 }

// surroundings is how many times its own length a period is compared with, on each
// side. A day's average would make a burst of every noon.
const surroundings = 10

// calm is the traffic around a period, outside all of them.
func calm(all []arrival, p period, periods []period, paused func(from, to float64) float64) (t traffic) {
	reach := surroundings * (p.to - p.from)
	from, to := max(all[0].at, p.from-reach), min(all[len(all)-1].at, p.to+reach)
	for _, next := range append(slices.Clone(periods), period{from: to, to: to}) {
		if until := min(to, next.from-next.lead()/4); until > from {
			t.seconds += until - from - paused(from, until)
			some := between(all, from, until)
			for i := range some {
				t.add(&some[i])
			}
		}
		from = max(from, math.Nextafter(next.to, math.Inf(1)))
	}
	return t
}

// A surge is more of one resource than usual, from one class or from all.
type surge struct {
	class         int32
	resource      int
	share, chance float64 // over the usual of all, and in deviations
	from          float64
	during        *traffic
}

const (
	// A surge is beyond chance by so many deviations, so many times the usual of its class, and this share of everyone's.
	surgeDeviations = 5
	surgeFactor     = 1.5
	surgeShare      = 0.3
	// One class is its cause if it makes up this share of it.
	classShare = 0.6
)

// surgeOf returns a surge whose share is zero if there is none. It is held against the load of one class, or of all.
func surgeOf(during, usual *traffic, class int32, resource int, against int32) surge {
	scale, own, all := during.seconds/usual.seconds, usual.of(class), usual.of(-1)
	expected, typical := scale*own.sum[resource], all.each(all.sum[resource])
	excess := during.of(class).sum[resource] - expected
	s := surge{class: class, resource: resource, during: during}
	s.chance = excess / math.Sqrt(scale*(1+scale)*own.squares[resource]+typical*typical+1)
	share := excess / max(1, scale*usual.of(against).sum[resource])
	if s.chance >= surgeDeviations && excess >= (surgeFactor-1)*expected && share >= surgeShare {
		s.share = share
	}
	return s
}

// culprit is the class that brought most of an excess, or -1.
func culprit(during, usual *traffic, resource int) int32 {
	top, most, total := int32(-1), 0.0, 0.0
	for class, own := range during.byClass {
		excess := own.sum[resource] - usual.of(class).sum[resource]*during.seconds/usual.seconds
		if class < 0 || excess <= 0 {
			continue
		}
		if total += excess; excess > most {
			top, most = class, excess
		}
	}
	if most < classShare*total {
		return -1
	}
	return top
}

// findSurge tries several stretches, since a queue outlasts what caused it.
func findSurge(all []arrival, p period, usual *traffic) (largest surge) {
	length := p.to - p.from
	var clearest [resources]surge
	for _, from := range []float64{p.from, p.from - p.lead()/4, p.from - p.lead()} {
		for _, to := range []float64{p.from + length/4, p.from + length/2, p.to} {
			from = max(from, all[0].at)
			during, some := &traffic{seconds: to - from}, between(all, from, to)
			for i := range some {
				during.add(&some[i])
			}
			for resource := range resources {
				class, against := culprit(during, usual, resource), int32(-1)
				if class == p.class {
					against = class // it slowed only itself
				}
				if s := surgeOf(during, usual, class, resource, against); s.share > 0 && s.chance > clearest[resource].chance {
					s.from = from
					clearest[resource] = s
				}
			}
		}
	}
	for _, s := range clearest {
		if s.share > largest.share {
			largest = s
		}
	}
	return largest
}

// longFactor is how many times its usual length makes a prompt a long one.
const longFactor = 2

// describe names a surge's cause, and gives the figures that show it.
func (s surge) describe(usual *traffic) (cause, figures string) {
	now, before := s.during.of(s.class), usual.of(s.class)
	rate, usualRate := now.sum[requests]/s.during.seconds, before.sum[requests]/usual.seconds
	count := surgeOf(s.during, usual, s.class, requests, s.class)
	more := count.share >= 1
	if before.sum[requests] < leastSightings { // it is new
		before = usual.of(-1)
		more = surgeOf(s.during, usual, s.class, requests, -1).share > 0 && rate >= before.sum[requests]/usual.seconds
	}
	prompt, usualPrompt := now.each(now.prompt), before.each(before.prompt)
	longer := prompt >= longFactor*usualPrompt
	isNew := before != usual.of(s.class)
	against := func(value, usual float64, unit string) string {
		return fmt.Sprintf("%s %s, against %s", words.Number(&value), unit, words.Number(&usual))
	}
	switch {
	case s.resource == requests, more && (isNew || !longer):
		return Burst, against(rate, usualRate, "requests/s")
	case s.resource == output:
		return LongReplies, against(now.each(now.sum[output]), before.each(before.sum[output]), "output tokens a request")
	case before.each(before.cached)-now.each(now.cached) > prompt-usualPrompt:
		return LostHits, fmt.Sprintf("%s cached, against %s", words.Percent(stats.Ratio(now.cached, now.prompt)), words.Percent(stats.Ratio(before.cached, before.prompt)))
	}
	return LongPrompts, against(math.Round(now.each(now.sum[uncached])), math.Round(before.each(before.sum[uncached])), "uncached tokens a request")
}
