package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

const day = 24 * time.Hour

// A moment is a date and time, or a time that comes every day.
type moment struct {
	time.Time
	daily bool
}

var (
	dateThenSpace = regexp.MustCompile(`^(\d{4}-\d\d-\d\d) +(\d)`)
	spelledUTC    = regexp.MustCompile(` *(UTC|GMT)$`)
)

// ErrNoMoment says how a real time is written.
var ErrNoMoment = errors.New("give the time since the trace's first request (90s, 1h15m), a time of day (14:05) or a date and time (2026-03-31T14:05); " +
	"these are in UTC unless they end in an offset such as +02:00")

// IsMoment reports whether a text is a date and time, or a time of day.
func IsMoment(text string) bool {
	_, err := parseMoment(text)
	return err == nil
}

func parseMoment(text string) (moment, error) {
	text = dateThenSpace.ReplaceAllString(strings.ToUpper(strings.TrimSpace(text)), "${1}T$2")
	text = strings.ReplaceAll(spelledUTC.ReplaceAllString(text, "Z"), " ", "")
	if t, err := time.Parse(time.DateOnly, text); err == nil {
		return moment{Time: t}, nil
	}
	for _, date := range []string{time.DateOnly + "T", ""} {
		for _, clock := range []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
				if t, err := time.Parse(date+clock+zone, text); err == nil {
					return moment{t, date == ""}, nil
				}
			}
		}
	}
	return moment{}, ErrNoMoment
}

// around lists when the moment came from two days before a time to two days after another.
func (m moment) around(first, last time.Time) (times []time.Time) {
	year, month, date := first.Add(-2 * day).In(m.Location()).Date()
	t := time.Date(year, month, date, m.Hour(), m.Minute(), m.Second(), m.Nanosecond(), m.Location())
	for ; t.Before(last.Add(2 * day)); t = t.Add(day) {
		times = append(times, t)
	}
	return times
}

// span is when a trace was recorded.
type span struct{ first, last time.Time }

func (s span) String() string {
	return fmt.Sprintf("the trace runs from %s to %s UTC", s.first.Format(time.DateTime), s.last.Format(time.DateTime))
}

// distance is how far outside the span a time lies.
func (s span) distance(t time.Time) time.Duration { return max(0, s.first.Sub(t), t.Sub(s.last)) }

// nearMiss is how far outside a trace a lone time of day may lie. Further off, it is probably in another zone.
const nearMiss = 15 * time.Minute

// find returns the time that a flag means. A time of day is the first after another, if that is
// given. If it is not within the span, it is the last one before it, for a start, or else the first after it.
func (s span) find(flag, text string, after time.Time, alone bool) (time.Time, error) {
	m, err := parseMoment(text)
	if err != nil || !m.daily {
		return m.Time, err
	}
	times := m.around(s.first, s.last)
	within := slices.DeleteFunc(slices.Clone(times), func(t time.Time) bool { return s.distance(t) > 0 })
	next, outside := slices.IndexFunc(times, after.Before), slices.IndexFunc(times, s.last.Before)
	if flag == "--from" {
		outside = slices.IndexFunc(times, s.first.Before) - 1
	}
	reversed := len(within) > 0 && next >= 0 && s.distance(times[next]) > 0 && s.last.Sub(s.first) < day/2
	switch {
	case !after.IsZero() && next >= 0 && !reversed:
		return times[next], nil
	case len(within) > 1:
		return time.Time{}, fmt.Errorf("%s %s comes on %d days, since %s; add the date, like %s", flag, text, len(within), s, within[0].Format(time.RFC3339))
	case len(within) == 1:
		return within[0], nil
	case alone && s.distance(times[outside]) > nearMiss:
		return time.Time{}, fmt.Errorf("%s %s is not in the trace: %s; for another zone add its offset, like 14:05+02:00", flag, text, s)
	}
	return times[outside], nil
}

// Resolve returns the filter with its real times counted from a trace's first request.
func Resolve(f Filter, w *workload.Workload) (Filter, error) {
	if f.FromTime == "" && f.ToTime == "" || w.Len() == 0 {
		return f, nil
	}
	if w.Clock != trace.ClockUTC {
		return f, errors.New("the trace has no dates, so give --from and --to as the time since its first request, such as 90s or 1h15m")
	}
	return span{*w.Date(w.Request(0).Arrival), *w.Date(w.Request(w.Len() - 1).Arrival)}.resolve(f)
}

func (s span) resolve(f Filter) (_ Filter, err error) {
	var from time.Time
	if f.From > 0 {
		from = s.first.Add(f.From)
	}
	if f.FromTime != "" {
		if from, err = s.find("--from", f.FromTime, time.Time{}, f.ToTime == ""); err != nil {
			return f, err
		} else if from.After(s.last) {
			return f, fmt.Errorf("--from %s is after the last request: %s", f.FromTime, s)
		}
		f.From = max(0, from.Sub(s.first))
	}
	if f.ToTime != "" {
		to, err := s.find("--to", f.ToTime, from, from.IsZero())
		if err != nil {
			return f, err
		} else if !to.After(s.first) {
			return f, fmt.Errorf("--to %s is before the first request: %s", f.ToTime, s)
		}
		f.To = to.Sub(s.first)
	}
	f.FromTime, f.ToTime = "", ""
	return f, Check(f)
}
