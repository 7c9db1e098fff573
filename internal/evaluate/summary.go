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
	if t.completed++; r.TTFT != nil {
		t.streamed++
	}
	if r.PromptTokens == nil || r.OutputTokens == nil {
		t.withoutUsage++
	} else {
		t.prompt, t.output = t.prompt+*r.PromptTokens, t.output+*r.OutputTokens
	}
}

// Summarize computes a run's summary.
func Summarize(rows *rowtable.Table) result.Summary {
	s, _ := summarize(rows)
	return s
}

// summarize also returns each repeat's totals. A distribution takes 8 bytes a row
// while it is gathered, so it makes several passes that gather a few each.
func summarize(rows *rowtable.Table) (s result.Summary, repeats []totals) {
	s = result.Summary{Errors: map[string]int{}, Cancels: map[string]int{}, Skips: map[string]int{}, ByCacheMarker: "expected"}
	observed, expected := map[string]int{}, map[string]int{}
	lag, wait := newSample(rows), newSample(rows)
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
				s.ByCacheMarker = "observed"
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
		lag.Add(r.Lag())
		wait.Add(r.Wait)
	}
	s.Lag, s.Wait = result.Distribution(lag.Describe()), result.Distribution(wait.Describe())
	addTotals(&s, repeats)
	s.QueueGrows = queueGrows(rows, repeats)
	addFromSchedule(&s, rows)
	addLatency(&s, rows, map[string]map[string]int{"observed": observed, "expected": expected}[s.ByCacheMarker])
	return s, repeats
}

// newSample has room for a value from each row, since growing would double the memory.
func newSample(t *rowtable.Table) stats.Sample { return make(stats.Sample, 0, t.Len()) }

func addTotals(s *result.Summary, repeats []totals) {
	var prompt, output int
	for _, t := range repeats {
		s.Completed, s.WithoutUsage, s.Duration = s.Completed+t.completed, s.WithoutUsage+t.withoutUsage, s.Duration+t.seconds
		prompt, output = prompt+t.prompt, output+t.output
	}
	s.RequestThroughput = stats.Ratio(float64(s.Completed), s.Duration)
	if s.WithoutUsage < s.Completed {
		s.PromptTokens, s.OutputTokens = &prompt, &output
		s.OutputThroughput = stats.Ratio(float64(output), s.Duration)
		s.TotalTokenThroughput = stats.Ratio(float64(prompt+output), s.Duration)
	}
}

func addFromSchedule(s *result.Summary, rows *rowtable.Table) {
	answer, ttft, e2e := newSample(rows), newSample(rows), newSample(rows)
	for r := range rows.Scan(rowtable.WithoutGaps) {
		if r.Result == result.Completed {
			answer.Add(r.FirstAnswer)
			ttft.Add(r.FromSchedule(r.TTFT))
			e2e.Add(r.FromSchedule(r.E2E))
		}
	}
	s.FirstAnswer, s.TTFTFromSchedule, s.E2EFromSchedule = result.Distribution(answer.Describe()), result.Distribution(ttft.Describe()), result.Distribution(e2e.Describe())
}
