// Package words writes figures as people read them.
package words

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// unknown stands for null.
const unknown = "-"

// Count writes 1234567 as 1,234,567.
func Count(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Total is Count for a number that may be unknown.
func Total(n *int) string {
	if n == nil {
		return unknown
	}
	return Count(*n)
}

// Number keeps about three significant digits, and all of the whole part.
func Number(v *float64) string {
	switch {
	case v == nil:
		return unknown
	case math.Abs(*v) >= 99.95 || *v == math.Trunc(*v):
		return Count(int(math.Round(*v)))
	case math.Abs(*v) >= 9.995:
		return fmt.Sprintf("%.1f", *v)
	case math.Abs(*v) >= 0.1:
		return fmt.Sprintf("%.2f", *v)
	default:
		return fmt.Sprintf("%.3f", *v)
	}
}

// Percent writes a share.
func Percent(share *float64) string {
	if share == nil {
		return unknown
	}
	return fmt.Sprintf("%.1f%%", 100**share)
}

// Seconds writes a duration, without empty units at its end.
func Seconds(s float64) string {
	d := time.Duration(s * float64(time.Second))
	if d < time.Minute {
		return d.Round(10 * time.Millisecond).String()
	}
	text := d.Round(time.Second).String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zero) {
			text = text[:len(text)-2]
		}
	}
	return text
}

// Tally writes counts as "a 7, b 2", most frequent first.
func Tally(counts map[string]int) string {
	const most = 6
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, name := range names[:min(len(names), most)] {
		parts = append(parts, name+" "+Count(counts[name]))
	}
	if len(names) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(parts, ", ")
}

// Millis writes a latency in the unit that suits it.
func Millis(ms *float64) string {
	switch {
	case ms == nil:
		return unknown
	case math.Abs(*ms) >= 1000:
		return Number(new(*ms/1000)) + " s"
	default:
		return Number(ms) + " ms"
	}
}

// Some writes a count with its noun, which takes an s unless there is one.
func Some(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// List writes names as "a, b and c".
func List(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

// Were is the verb that goes with a count.
func Were(n int) string {
	if n == 1 {
		return "was"
	}
	return "were"
}
