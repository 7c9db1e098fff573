package evaluate

import (
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// DescribeLoad is the load in a few words, with any scaling of classes or lengths.
func DescribeLoad(l result.Load, w result.Workload) string {
	text := l.String()
	if users := w.Selection.ClassUsers; len(users) > 0 {
		text += ", users of " + words.List(users)
	}
	if w.Selection.Scaled() {
		text += fmt.Sprintf(", lengths scaled %.4gx", w.Selection.ScaleLengths)
	}
	return text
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
	var changes []string
	add := func(when bool, format string, args ...any) {
		if when {
			changes = append(changes, fmt.Sprintf(format, args...))
		}
	}
	add(len(s.ClassUsers) > 0, "the users of %s", words.List(s.ClassUsers))
	add(s.Scaled(), "lengths scaled %.4gx", s.ScaleLengths)
	add(s.MaxGap > 0, "silences cut to %s", words.Seconds(s.MaxGap))
	add(l.Cache == "hot", "a hot cache")
	add(l.SessionMode == "unique" || l.SessionMode == "shared", "%s sessions", l.SessionMode)
	if len(changes) == 0 {
		return ""
	}
	return ", with " + words.List(changes) + ","
}
