package run

import (
	"cmp"

	"github.com/tokentape/tokentape/internal/base/stats"
)

// UnknownCache is the marker of a request whose hits were not reported.
const UnknownCache = "unknown"

// Summary is computed from the rows alone. Latencies and tokens are those of
// completed requests.
type Summary struct {
	Scheduled int `json:"scheduled"`
	Completed int `json:"completed"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
	Skipped   int `json:"skipped"`

	Errors       map[string]int `json:"errors"`
	Cancels      map[string]int `json:"cancel_reasons"`
	Skips        map[string]int `json:"skip_reasons"`
	Clipped      int            `json:"clipped"`
	WithoutUsage int            `json:"without_usage"`

	Duration             float64  `json:"duration_s"`
	PromptTokens         *int     `json:"prompt_tokens"`
	OutputTokens         *int     `json:"output_tokens"`
	RequestThroughput    *float64 `json:"request_throughput"`
	OutputThroughput     *float64 `json:"output_throughput"`
	TotalTokenThroughput *float64 `json:"total_token_throughput"`
	// QueueGrows is set if the wait kept rising, so that a longer run would be worse.
	QueueGrows bool `json:"queue_grows"`

	Latency
	Lag              stats.Distribution `json:"lag_ms"`
	Wait             stats.Distribution `json:"wait_ms"`
	FirstAnswer      stats.Distribution `json:"first_answer_ms"`
	TTFTFromSchedule stats.Distribution `json:"ttft_from_schedule_ms"`
	E2EFromSchedule  stats.Distribution `json:"e2e_from_schedule_ms"`

	// ByCache splits the latencies by marker: the observed one, or the expected
	// one if the server reported no hits at all, as ByCacheMarker says.
	ByCache       map[string]Latency `json:"by_cache"`
	ByCacheMarker string             `json:"by_cache_marker"`
}

// totals are the sums of some rows.
type totals struct {
	completed, streamed, withoutUsage int
	prompt, output                    int
	seconds                           float64 // to the end of the last request
}

func (t *totals) add(r *Row) {
	if r.Sent != nil {
		t.seconds = max(t.seconds, (*r.Sent+*r.E2E)/1000)
	}
	if r.Result != Completed {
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
func Summarize(rows *Table) Summary {
	s, _ := summarize(rows)
	return s
}

// summarize also returns each repeat's totals. A distribution takes 8 bytes a row
// while it is gathered, so it makes several passes that gather a few each.
func summarize(rows *Table) (s Summary, repeats []totals) {
	s = Summary{Errors: map[string]int{}, Cancels: map[string]int{}, Skips: map[string]int{}, ByCacheMarker: "expected"}
	observed, expected := map[string]int{}, map[string]int{}
	lag, wait := rows.newSample(), rows.newSample()
	for r := range rows.Scan(WithoutGaps) {
		for len(repeats) <= r.Repeat {
			repeats = append(repeats, totals{})
		}
		repeats[r.Repeat].add(r)
		s.Scheduled++
		switch r.Result {
		case Completed:
			observed[cmp.Or(r.ObservedCache, UnknownCache)]++
			expected[cmp.Or(r.ExpectedCache, UnknownCache)]++
			if r.ObservedCache != "" {
				s.ByCacheMarker = "observed"
			}
		case Failed:
			s.Failed++
			s.Errors[r.Error]++
		case Cancelled:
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
	s.Lag, s.Wait = lag.Describe(), wait.Describe()
	s.addTotals(repeats)
	s.QueueGrows = queueGrows(rows, repeats)
	s.addFromSchedule(rows)
	s.addLatency(rows, map[string]map[string]int{"observed": observed, "expected": expected}[s.ByCacheMarker])
	return s, repeats
}

// newSample has room for a value from each row, since growing would double the memory.
func (t *Table) newSample() stats.Sample { return make(stats.Sample, 0, t.Len()) }

func (s *Summary) addTotals(repeats []totals) {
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

func (s *Summary) addFromSchedule(rows *Table) {
	answer, ttft, e2e := rows.newSample(), rows.newSample(), rows.newSample()
	for r := range rows.Scan(WithoutGaps) {
		if r.Result == Completed {
			answer.Add(r.FirstAnswer)
			ttft.Add(r.FromSchedule(r.TTFT))
			e2e.Add(r.FromSchedule(r.E2E))
		}
	}
	s.FirstAnswer, s.TTFTFromSchedule, s.E2EFromSchedule = answer.Describe(), ttft.Describe(), e2e.Describe()
}

// Marker is the group of ByCache that a row belongs to.
func (s *Summary) Marker(r *Row) string {
	if s.ByCacheMarker == "observed" {
		return cmp.Or(r.ObservedCache, UnknownCache)
	}
	return cmp.Or(r.ExpectedCache, UnknownCache)
}
