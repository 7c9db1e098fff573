package foreign

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const timeUnits = "--time-unit s|ms|us|ns"

// maxMicros, in the year 2200, keeps an arrival within what a time.Duration holds.
const maxMicros = 7_258_118_400_000_000

const maxDayNumber = 100_000

// offset reads a number as microseconds. The unit is the format's own, or zero if it has none.
func (r *row) offset(name string, unit time.Duration) int64 {
	r.need(name)
	r.file.uses(timeUnitFlag)
	text := r.number(name, false)
	value, err := strconv.ParseFloat(text, 64)
	unit = cmp.Or(r.file.options.TimeUnit, unit)
	micros := math.Round(value * float64(unit) / 1000)
	switch {
	case err != nil || !(value >= 0):
		r.failField(name, "must be a number, zero or more")
	case unit == 0 && value < maxDayNumber:
		r.failField(name, "may be a spreadsheet's day number: format the column as a date with seconds, or if it counts from the start, "+settle(timeUnits))
	case unit == 0:
		r.failField(name, "is a number without a unit; "+settle(timeUnits))
	case micros > maxMicros && r.file.options.TimeUnit != 0:
		r.failField(name, "lies after the year 2200 in the unit that was given, so its own must be smaller")
	case micros > maxMicros:
		r.failField(name, "is too large for its unit, so it must be in another; "+settle(timeUnits))
	default:
		// Nanoseconds since 1970 have more digits than a float.
		if nanos, err := strconv.ParseInt(text, 10, 64); err == nil && unit == time.Nanosecond {
			return nanos / 1000
		}
		return int64(micros)
	}
	return 0
}

// instant reads a date and time, or a number of units since 1970, as microseconds.
func (r *row) instant(name string, unit time.Duration) int64 {
	r.file.uses(timeUnitFlag)
	r.file.uses(dateOrderFlag)
	text := strings.TrimSpace(r.get(name).Str)
	if !strings.Contains(text, ":") && (text == "" || r.number(name, false) != "") {
		// As seconds since 1970, a spreadsheet's day number would make days into seconds.
		if days, _ := strconv.ParseFloat(r.number(name, false), 64); days > 30_000 && days < maxDayNumber {
			unit = 0
		}
		return r.offset(name, unit)
	}
	t, err := time.Parse(time.DateTime, text)
	if err != nil {
		t, err = time.Parse(time.RFC3339, r.respell(name, text))
	}
	if err != nil || t.Year() < 1970 || t.Year() >= 2200 {
		r.failField(name, "must be a date and a time, such as 2024-05-12 18:17:03.25")
		return 0
	}
	return t.UnixMicro()
}

var (
	dateAndTime = regexp.MustCompile(`(?i)^(.*?\d)[,T\s]+(?:at )?(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?[\s\x{a0}\x{202f}]*([AP]M)?\s*(?:Z|UTC|GMT)?(?:([-+]\d\d):?(\d\d)?)?$`)
	weekday     = regexp.MustCompile(`(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+`)
	numericDate = regexp.MustCompile(`^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)$`)
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "Jan 2 2006", "January 2 2006",
	}
)

// respell returns a date and time in RFC 3339, or "". Without a zone it is UTC.
func (r *row) respell(name, text string) string {
	m := dateAndTime.FindStringSubmatch(weekday.ReplaceAllString(text, ""))
	if m == nil {
		return ""
	}
	hour, _ := strconv.Atoi(m[2])
	if half := strings.ToUpper(m[6]); half != "" && hour <= 12 {
		hour = hour%12 + map[string]int{"PM": 12}[half]
	}
	if m[4] == "" {
		r.file.note("times without seconds, as a spreadsheet saves them, arrive in one burst a minute: %d rows")
	}
	return fmt.Sprintf("%sT%02d:%s:%s%s%s:%s", r.date(name, m[1]), hour, m[3], cmp.Or(m[4], "00"), m[5], cmp.Or(m[7], "+00"), cmp.Or(m[8], "00"))
}

func (r *row) date(name, text string) string {
	for _, layout := range dateLayouts {
		if t, err := time.Parse(layout, strings.ReplaceAll(text, ",", "")); err == nil {
			return t.Format(time.DateOnly)
		}
	}
	m := numericDate.FindStringSubmatch(text)
	if m == nil || m[2] == "-" && len(m[4]) == 2 { // there the year may come first
		return ""
	}
	day, _ := strconv.Atoi(m[1])
	month, _ := strconv.Atoi(m[3])
	order := &r.file.options.DateOrder
	switch {
	case *order != "", day == month:
	case day > 12, m[2] == "." && month <= 12:
		*order = DayFirst
	case month > 12:
		*order = MonthFirst
	default:
		r.failField(name, "may have the day or the month first; "+settle("--date-order dmy|mdy"))
	}
	if *order == MonthFirst {
		day, month = month, day
	}
	return fmt.Sprintf("%s%s-%02d-%02d", "20"[:4-len(m[4])], m[4], month, day)
}
