package workload

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/trace"
)

// A Pause is a time in which requests came and none was recorded.
type Pause struct {
	From, To time.Duration // like arrivals
	Missed   int
}

// Pauses are in order, and each lies between two requests that follow each other.
type Pauses []Pause

// Within returns how much of the time between two arrivals was paused.
func (ps Pauses) Within(from, to time.Duration) (paused time.Duration) {
	first := sort.Search(len(ps), func(i int) bool { return ps[i].From >= from })
	for _, p := range ps[first:] {
		if p.To > to {
			break
		}
		paused += p.To - p.From
	}
	return paused
}

func (ps Pauses) warning() string {
	var length time.Duration
	missed := 0
	for _, p := range ps {
		length, missed = length+p.To-p.From, missed+p.Missed
	}
	return fmt.Sprintf("recording was paused for %s, in which %s came; rates and replays leave that time out",
		length.Round(time.Millisecond), words.Some(missed, "request"))
}

func (l *loader) addGap(gap format.Gap) {
	if gap.Reason != trace.GapPaused {
		l.workload.Dropped += gap.Count
	} else if gap.Count > 0 { // or it was a quiet spell indeed
		l.pauses = append(l.pauses, gap)
	}
}

// settlePauses finds the time that no proxy recorded. If others went on while one
// was paused, its requests are missing like dropped ones.
func (l *loader) settlePauses() {
	if len(l.pauses) == 0 {
		return
	}
	w := l.workload
	arrivals := make([]time.Duration, w.Len())
	for i := range arrivals {
		arrivals[i] = time.Duration(w.requests.Row(i).Uint(requestArrival))
	}
	var found Pauses
	for _, gap := range l.pauses {
		from, to := time.Duration(gap.From)*time.Microsecond, time.Duration(gap.To)*time.Microsecond
		switch p := longestSilence(arrivals, from, to); {
		case 2*(p.To-p.From) < to-from:
			w.Dropped += gap.Count
		case len(arrivals) > 0 && arrivals[0] <= p.From && p.To <= arrivals[len(arrivals)-1]:
			found = append(found, Pause{p.From, p.To, gap.Count})
		}
	}
	slices.SortFunc(found, func(a, b Pause) int { return cmp.Compare(a.From, b.From) })
	for _, p := range found {
		if n := len(w.Pauses); n > 0 && p.From < w.Pauses[n-1].To {
			last := &w.Pauses[n-1]
			last.To, last.Missed = max(last.To, p.To), last.Missed+p.Missed
		} else {
			w.Pauses = append(w.Pauses, p)
		}
	}
}

func longestSilence(arrivals []time.Duration, from, to time.Duration) (longest Pause) {
	next, _ := slices.BinarySearch(arrivals, from)
	for ; from < to; next++ {
		until := to
		if next < len(arrivals) {
			until = min(to, arrivals[next])
		}
		if until-from > longest.To-longest.From {
			longest = Pause{From: from, To: until}
		}
		from = until
	}
	return longest
}
