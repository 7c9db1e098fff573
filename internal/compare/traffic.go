package compare

import (
	"fmt"
	"math"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

// Traffic is what a side was asked to do, and how much of it went undone.
type Traffic struct {
	Requests     int                `json:"requests"` // of one repeat
	Rate         *float64           `json:"rate"`     // sent a second
	PromptTokens stats.Distribution `json:"prompt_tokens"`
	OutputTokens stats.Distribution `json:"output_tokens"`
	FailedShare  float64            `json:"failed_share"`
	SkippedShare float64            `json:"skipped_share"`
	ClassShares  map[string]float64 `json:"class_shares"`
}

func (s *Side) traffic() Traffic {
	all := float64(max(1, s.Rows.Len()))
	t := Traffic{Requests: s.Rows.Len() / max(1, s.Rows.Repeats()), ClassShares: map[string]float64{}}
	type span struct{ first, last float64 }
	spans, counts, sent := map[int]span{}, map[outcomes]float64{}, 0
	for row := range s.Rows.Scan(rowtable.WithoutGaps) {
		if counts[outcome(row)]++; row.Sent == nil {
			continue
		}
		sent++
		if known, ok := spans[row.Repeat]; ok {
			spans[row.Repeat] = span{min(known.first, *row.Sent), max(known.last, *row.Sent)}
		} else {
			spans[row.Repeat] = span{*row.Sent, *row.Sent}
		}
	}
	var seconds float64
	for repeat := range s.Rows.Repeats() {
		seconds += (spans[repeat].last - spans[repeat].first) / 1000
	}
	t.Rate = stats.Ratio(float64(sent-len(spans)), seconds)
	t.FailedShare, t.SkippedShare = counts[failed]/all, counts[skipped]/all
	prompts, replies := s.lengths()
	t.PromptTokens, t.OutputTokens = prompts.Describe(), replies.Describe()
	for name, group := range s.Record.Summary.ByClass {
		t.ClassShares[name] = float64(group.Scheduled) / all
	}
	return t
}

// lengths are those of the completed requests, in tokens.
func (s *Side) lengths() (prompts, replies stats.Sample) {
	prompts, replies = make(stats.Sample, 0, s.Rows.Len()), make(stats.Sample, 0, s.Rows.Len())
	for row := range s.Rows.Scan(rowtable.WithoutGaps) {
		if row.Result == result.Completed {
			prompts.AddCount(row.PromptTokens)
			replies.AddCount(row.OutputTokens)
		}
	}
	return prompts, replies
}

// otherTraffic is the share by which a rate or a length must differ for a headline to name it.
const otherTraffic = 0.10

// trafficShifts says how the new side's traffic differs from the base's.
func (r *Result) trafficShifts() (shifts []string) {
	shift := func(before, after *float64, format, more, less string) {
		change := relative(before, after)
		switch {
		case change == nil:
		case *change > otherTraffic:
			shifts = append(shifts, fmt.Sprintf(format, roughly(*change), more))
		case *change < -otherTraffic:
			shifts = append(shifts, fmt.Sprintf(format, roughly(*change), less))
		}
	}
	a, b := r.Base.Traffic, r.New.Traffic
	shift(a.Rate, b.Rate, "%s %s requests a second", "more", "fewer")
	shift(a.PromptTokens.Mean, b.PromptTokens.Mean, "%s %s prompts", "longer", "shorter")
	shift(a.OutputTokens.Mean, b.OutputTokens.Mean, "%s %s replies", "longer", "shorter")
	if before, after := r.Base.CachedShare, r.New.CachedShare; before != nil && after != nil && math.Abs(*after-*before) > cachedShareTolerance {
		shifts = append(shifts, fmt.Sprintf("a cached share of %.0f%% against %.0f%%", 100**after, 100**before))
	}
	return shifts
}

// relative is the change as a share of the first value, if both are known and it is not zero.
func relative(before, after *float64) *float64 {
	if before == nil || after == nil {
		return nil
	}
	return stats.Ratio(*after-*before, math.Abs(*before))
}
