package capacity

import (
	"cmp"
	"time"

	"github.com/tokentape/tokentape/replay/result"
)

const (
	// A silence is a stall if it lasts this long, and this many times the baseline's longest wait.
	leastStall  = time.Second
	stallFactor = 10

	tickMillis = 100
)

// A pulse shows, for each tick of a run, whether the server was being waited for and whether it answered.
type pulse struct{ repeats map[int][]tick }

type tick struct {
	opened int32 // requests, less those that ended
	heard  bool
}

func (p *pulse) add(row *result.Row) {
	if row.Sent == nil || row.E2E == nil {
		return
	}
	ticks := p.repeats[row.Repeat]
	at := func(millis float64) *tick {
		i := max(0, int((*row.Sent+millis)/tickMillis))
		for len(ticks) <= i {
			ticks = append(ticks, tick{})
		}
		return &ticks[i]
	}
	at(0).opened++
	at(*row.E2E).opened--
	if row.Result != result.Cancelled {
		at(*row.E2E).heard = true
	}
	if row.TTFT != nil {
		millis := *row.TTFT
		at(millis).heard = true
		for _, gap := range row.Gaps {
			millis += float64(gap)
			at(millis).heard = true
		}
	}
	p.repeats[row.Repeat] = ticks
}

// longestSilence is the longest time in which requests were open and none got anything.
func (p *pulse) longestSilence() time.Duration {
	longest := 0
	for _, ticks := range p.repeats {
		open, silent := int32(0), 0
		for _, t := range ticks {
			if open += t.opened; t.heard || open == 0 {
				silent = 0
			} else {
				silent++
			}
			longest = max(longest, silent)
		}
	}
	return time.Duration(longest) * tickMillis * time.Millisecond
}

// stalled reports whether a step failed with a silence that no request alone would cause.
func (s Step) stalled(baseline *Step) bool {
	usual := time.Duration(*cmp.Or(baseline.TTFT.Max, baseline.E2E.Max, new(0.0)) * float64(time.Millisecond))
	return s.Outcome == Failed && s.silence >= max(leastStall, stallFactor*usual)
}
