// Package report presents runs and traces to people.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// unknown stands for null.
const unknown = "-"

// count writes 1234567 as 1,234,567.
func count(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func total(n *int) string {
	if n == nil {
		return unknown
	}
	return count(*n)
}

// number keeps about three significant digits, and all of the whole part.
func number(v *float64) string {
	switch {
	case v == nil:
		return unknown
	case math.Abs(*v) >= 99.95 || *v == math.Trunc(*v):
		return count(int(math.Round(*v)))
	case math.Abs(*v) >= 9.995:
		return fmt.Sprintf("%.1f", *v)
	case math.Abs(*v) >= 0.1:
		return fmt.Sprintf("%.2f", *v)
	default:
		return fmt.Sprintf("%.3f", *v)
	}
}

func percent(share *float64) string {
	if share == nil {
		return unknown
	}
	return fmt.Sprintf("%.1f%%", 100**share)
}

func seconds(s float64) string {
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

// plain keeps a name from a trace or a server from steering the terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// tally writes counts as "a 7, b 2", most frequent first.
func tally(counts map[string]int) string {
	const most = 6
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	var words []string
	for _, name := range names[:min(len(names), most)] {
		words = append(words, plain(name)+" "+count(counts[name]))
	}
	if len(names) > most {
		words = append(words, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(words, ", ")
}
