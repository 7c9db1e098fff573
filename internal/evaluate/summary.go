package evaluate

import (
	"cmp"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

// totals are the sums of some rows.
type totals struct {
	completed, streamed, withoutUsage int
	prompt, output                    int
	seconds                           float64 // to the end of the last request
}

func (t *totals) add(r *result.Row) {
	if r.Sent != nil {
		t.seconds = max(t.seconds, (*r.Sent+*r.E2E)/1000)
	}
	if r.Result != result.Completed {
		return
	}
	t.completed++
	if r.TTFT != nil {
		t.streamed++
	}
	if r.PromptTokens == nil || r.OutputTokens == nil {
		t.withoutUsage++
	} else {
		t.prompt += *r.PromptTokens
		t.output += *r.OutputTokens
	}
}

// Summarize computes a run's summary.
func Summarize(rows *rowtable.Table) result.Summary {
	s, _ := SummarizeFor(nil, rows)
	return s
}

// SummarizeFor also judges the rows by some objectives, if there are any.
func SummarizeFor(objectives []Objective, rows *rowtable.Table) (result.Summary, *result.Objectives) {
	s, _ := summarize(rows)
	addGroups(&s, rows, objectives)
	return s, Judge(objectives, rows, s.Duration)
}

// summarize also returns each repeat's totals.
func summarize(rows *rowtable.Table) (s result.Summary, repeats []totals) {
	s = result.Summary{Errors: map[string]int{}, Cancels: map[string]int{}, Skips: map[string]int{}}
	observed, expected := map[string]int{}, map[string]int{}
	anyObserved := false
	for r := range rows.Scan(rowtable.WithoutGaps) {
		for len(repeats) <= r.Repeat {
			repeats = append(repeats, totals{})
		}
		repeats[r.Repeat].add(r)
		s.Scheduled++
		switch r.Result {
		case result.Completed:
			observed[cmp.Or(r.ObservedCache, result.UnknownCache)]++
			expected[cmp.Or(r.ExpectedCache, result.UnknownCache)]++
			if r.ObservedCache != "" {
				anyObserved = true
			}
			if r.Lumped {
				s.Lumped++
			}
			if r.TPOTEstimated {
				s.TPOTEstimated++
			}
		case result.Failed:
			s.Failed++
			s.Errors[r.Error]++
		case result.Cancelled:
			s.Cancelled++
			s.Cancels[r.Error]++
		default:
			s.Skipped++
			s.Skips[r.Error]++
			continue
		}
		if r.Clipped {
			s.Clipped++
		}
	}
	addTotals(&s, repeats...)
	s.QueueGrows = queueGrows(rows, repeats)
	if anyObserved {
		s.ByCacheMarker = "observed"
		addDistributions(&s, rows, observed)
	} else {
		s.ByCacheMarker = "expected"
		addDistributions(&s, rows, expected)
	}
	return s, repeats
}

// newSample has room for a value from each row, since growing would double the memory.
func newSample(t *rowtable.Table) stats.Sample { return make(stats.Sample, 0, t.Len()) }

func addTotals(s *result.Summary, repeats ...totals) {
	var prompt, output int
	for _, t := range repeats {
		s.Completed += t.completed
		s.WithoutUsage += t.withoutUsage
		s.Duration += t.seconds
		prompt += t.prompt
		output += t.output
	}
	s.RequestThroughput = stats.Ratio(float64(s.Completed), s.Duration)
	if s.WithoutUsage < s.Completed {
		s.PromptTokens, s.OutputTokens = &prompt, &output
		s.OutputThroughput = stats.Ratio(float64(output), s.Duration)
		s.TotalTokenThroughput = stats.Ratio(float64(prompt+output), s.Duration)
	}
}
