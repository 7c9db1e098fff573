package chart

import (
	"time"

	"gonum.org/v1/plot"

	"github.com/tokentape/tokentape/internal/render/words"
)

// Clock says when an axis begins.
type Clock struct {
	Date   *time.Time    // nil if it is unknown
	Offset time.Duration // since the first request, which labels the axis then
}

func (c *Clock) label() string {
	if c.Date == nil {
		return "time since the first request"
	}
	return "time of day in UTC, from " + c.Date.Format("2 Jan 2006")
}

const day = 24 * time.Hour

var clockSteps = []time.Duration{
	100 * time.Millisecond, 500 * time.Millisecond, time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
}

// ticks are at most seven round times.
func (c *Clock) ticks(_, most float64) (ticks []plot.Tick) {
	step := clockSteps[0]
	for i := 1; most/step.Seconds() > 6.5; i++ {
		if step *= 2; i < len(clockSteps) {
			step = clockSteps[i]
		}
	}
	start := c.Offset
	if c.Date != nil {
		start = c.Date.Sub(c.Date.Truncate(day))
	}
	for at := (step - start%step) % step; at.Seconds() <= most; at += step {
		ticks = append(ticks, plot.Tick{Value: at.Seconds(), Label: c.name(at, step)})
	}
	return ticks
}

// moment names one point, more exactly than a tick does.
func (c *Clock) moment(at time.Duration) string {
	if c.Date == nil {
		return words.Seconds((c.Offset + at).Seconds())
	}
	return c.Date.Add(at).Format("2 Jan 15:04:05") + " UTC"
}

func (c *Clock) name(at, step time.Duration) string {
	if c.Date == nil {
		return words.Seconds((c.Offset + at).Seconds())
	}
	switch t := c.Date.Add(at); {
	case step < time.Minute:
		return t.Format("15:04:05.9")
	case t.Equal(t.Truncate(day)):
		return t.Format("2 Jan")
	default:
		return t.Format("15:04")
	}
}
