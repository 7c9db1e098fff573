package evaluate

import (
	"fmt"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/replay/result"
)

// CostPerMillion is the cost of a million tokens, at a price for each hour.
func CostPerMillion(perHour, tokensPerSecond float64) *float64 {
	return stats.Ratio(perHour*1e6, tokensPerSecond*3600)
}

// A run shorter than this many request lifetimes is mostly ramp-up and drain.
const minLifetimes = 10

// TooShort says why a run that met its objectives is too short to plan by, and is empty if it is not.
func TooShort(s *result.Summary, o *result.Objectives, repeats int) string {
	if mean := s.E2E.Mean; mean != nil && s.Duration/float64(repeats) < minLifetimes**mean/1000 {
		return fmt.Sprintf("a request takes %.2g s, and the run under %d times that", *mean/1000, minLifetimes)
	}
	for _, v := range o.Each {
		if v.Thin {
			return fmt.Sprintf("%s rests on %d requests", v.Objective, v.Covered)
		}
	}
	return ""
}
