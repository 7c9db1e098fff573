package evaluate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// DescribeLoad is the load in a few words, with any scaling of classes or lengths.
func DescribeLoad(l result.Load, w result.Workload) string {
	return strings.Join(append([]string{l.String()}, scalings(w.Selection)...), ", ")
}

func scalings(s result.Selection) (phrases []string) {
	if len(s.ClassUsers) > 0 {
		phrases = append(phrases, "users of "+words.List(s.ClassUsers))
	}
	if s.Scaled() {
		phrases = append(phrases, fmt.Sprintf("lengths scaled %.4gx", s.ScaleLengths))
	}
	return phrases
}

// DescribePart follows "the recorded traffic", and says which part of it a selection is. It is empty for the whole.
func DescribePart(s result.Selection) string {
	var part string
	if only := slices.Concat(s.Classes, s.Models, s.APIs, s.Sources); len(only) > 0 {
		part = " of " + words.List(only)
	}
	switch {
	case s.Peak > 0:
		part += " in its busiest " + words.Seconds(s.Peak)
	case s.To > 0:
		part += " from " + words.Seconds(s.From) + " to " + words.Seconds(s.To)
	case s.From > 0:
		part += " from " + words.Seconds(s.From) + " on"
	}
	switch {
	case s.Limit > 0 && !s.Loop:
		part += " (the first " + words.Some(s.Limit, "request") + ")"
	case s.Duration > 0 && !s.Loop:
		part += " (what is sent in " + words.Seconds(s.Duration) + ")"
	}
	return part
}

// DescribeChanges follows [DescribePart], and says what makes the traffic easier or harder than it was recorded.
func DescribeChanges(l result.Load, s result.Selection) string {
	changes := scalings(s)
	add := func(when bool, format string, args ...any) {
		if when {
			changes = append(changes, fmt.Sprintf(format, args...))
		}
	}
	add(s.TooLong == "clip", "long requests clipped")
	add(s.MaxGap > 0, "silences cut to %s", words.Seconds(s.MaxGap))
	add(l.Cache == "hot", "a hot cache")
	add(l.SessionMode == "unique" || l.SessionMode == "shared", "%s sessions", l.SessionMode)
	if len(changes) == 0 {
		return ""
	}
	return ", with " + words.List(changes) + ","
}
