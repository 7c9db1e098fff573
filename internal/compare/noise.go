package compare

import (
	"math"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/metric"
)

// The interval from one run leaves out that equal deployments run a few percent
// apart, so a change is clear only if its whole interval is beyond a margin.
const (
	// paceMargin is for the time between tokens, which follows the machine's speed.
	paceMargin = 0.10
	// queueMargin is for times that hold a wait, since a queue multiplies a change of speed.
	queueMargin = 0.20
	// The least margin, which repeats leave on the pace.
	noticeable = paceMargin / 2

	// Timers and the client's own scheduling move a time by this many milliseconds, whatever its size.
	paceJitter  = 0.2
	queueJitter = 5

	// Unpaired intervals are wide beside the margin, so that one of a dozen would often
	// clear it by chance. They must still do so at this multiple of their width.
	unpairedStretch = 1.5

	// enoughRepeats on both sides put the runs' variation into the interval, and halve the margins.
	enoughRepeats = 3
)

func (r *Result) repeated() bool { return min(r.Base.Repeats, r.New.Repeats) >= enoughRepeats }

func (c Change) beyondNoise(repeated bool) bool {
	if c.Low == nil {
		return false
	}
	m := c.entry()
	margin, jitter := queueMargin, float64(queueJitter)
	if m.OfPace {
		margin, jitter = paceMargin, paceJitter
	}
	// A tail of few requests misleads most, however often they are repeated.
	if percentile, _ := stats.ParseStatistic(c.Statistic); stats.Thin(percentile, c.requests()/3) {
		margin = queueMargin
	} else if repeated {
		margin /= 2
	}
	moved := c.Difference
	if m.Unit == metric.TokenRate {
		moved = 1000/c.New - 1000/c.Base // as a time for each token
	}
	low, high := *c.Low, *c.High
	if c.Pairs == 0 {
		low, high = *c.Change+unpairedStretch*(low-*c.Change), *c.Change+unpairedStretch*(high-*c.Change)
	}
	// A fall is held to the same ratio as a rise, so that swapping the sides changes nothing.
	return math.Abs(moved) >= jitter && (low > margin || high < 1/(1+margin)-1)
}

func (r *Result) noteNoise(anyTrace bool) {
	const margins = "so a change is clear only beyond %.0f%%, or %.0f%% for the pace of tokens"
	switch {
	case r.repeated():
	case anyTrace:
		r.notef("a trace happened once, and the intervals leave out how much one period differs from the next, "+margins, 100*queueMargin, 100*paceMargin)
	case min(r.Base.Repeats, r.New.Repeats) == 1:
		r.notef("a side rests on one run, and the intervals leave out how much runs differ, "+margins+"; replay with --repeat 3", 100*queueMargin, 100*paceMargin)
	default:
		r.notef("two runs say little of how much runs differ, "+margins+"; replay with --repeat 3", 100*queueMargin, 100*paceMargin)
	}
}
