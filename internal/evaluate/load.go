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
