package run

import (
	"cmp"

	"github.com/tokentape/tokentape/internal/stats"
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

// Latency describes the timing of a set of completed requests.
type Latency struct {
	TTFT            stats.Distribution `json:"ttft_ms"`
	TPOT            stats.Distribution `json:"tpot_ms"`
	ITL             stats.Distribution `json:"itl_ms"`
	E2E             stats.Distribution `json:"e2e_ms"`
	TokensPerSecond stats.Distribution `json:"tok_s"`
}

func describeLatency(rows []*Row) Latency {
	of := func(metric string) stats.Distribution { return Pool(rows, metric).Describe() }
	return Latency{of("ttft"), of("tpot"), of("itl"), of("e2e"), of("tok_s")}
}

// Pool gathers a metric's samples from the rows that completed.
func Pool(rows []*Row, metric string) (s stats.Sample) {
	for _, r := range rows {
		if r.Result == Completed {
			s = append(s, r.Samples(metric)...)
		}
	}
	return s
}

// Duration is the seconds from the start of one repeat to the end of its last request.
func Duration(rows []*Row) (seconds float64) {
	for _, r := range rows {
		if r.Sent != nil {
			seconds = max(seconds, (*r.Sent+*r.E2E)/1000)
		}
	}
	return seconds
}

// Summarize computes a run's summary.
func Summarize(rows []*Row) Summary {
	s := Summary{Scheduled: len(rows), Errors: map[string]int{}, Cancels: map[string]int{}, Skips: map[string]int{}}
	var completed []*Row
	var lag, wait stats.Sample
	for _, r := range rows {
		switch r.Result {
		case Completed:
			s.Completed++
			completed = append(completed, r)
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
	repeats, growing := ByRepeat(rows), 0
	for _, repeat := range repeats {
		if s.Duration += Duration(repeat); queueGrows(repeat) {
			growing++
		}
	}
	s.QueueGrows = growing > 0 && 2*growing >= len(repeats)
	s.Lag, s.Wait = lag.Describe(), wait.Describe()
	s.RequestThroughput = stats.Ratio(float64(s.Completed), s.Duration)
	s.addTokens(completed)
	s.addLatency(completed)
	return s
}

func (s *Summary) addTokens(completed []*Row) {
	var prompt, output int
	for _, r := range completed {
		if r.PromptTokens == nil || r.OutputTokens == nil {
			s.WithoutUsage++
			continue
		}
		prompt, output = prompt+*r.PromptTokens, output+*r.OutputTokens
	}
	if s.WithoutUsage < len(completed) {
		s.PromptTokens, s.OutputTokens = &prompt, &output
		s.OutputThroughput = stats.Ratio(float64(output), s.Duration)
		s.TotalTokenThroughput = stats.Ratio(float64(prompt+output), s.Duration)
	}
}

func (s *Summary) addLatency(completed []*Row) {
	s.Latency, s.ByCacheMarker = describeLatency(completed), "expected"
	var answer, ttft, e2e stats.Sample
	for _, r := range completed {
		answer.Add(r.FirstAnswer)
		ttft.Add(r.FromSchedule(r.TTFT))
		e2e.Add(r.FromSchedule(r.E2E))
		if r.ObservedCache != "" {
			s.ByCacheMarker = "observed"
		}
	}
	s.FirstAnswer, s.TTFTFromSchedule, s.E2EFromSchedule = answer.Describe(), ttft.Describe(), e2e.Describe()

	groups := map[string][]*Row{}
	for _, r := range completed {
		groups[s.Marker(r)] = append(groups[s.Marker(r)], r)
	}
	s.ByCache = map[string]Latency{}
	for marker, rows := range groups {
		s.ByCache[marker] = describeLatency(rows)
	}
}

// Marker is the group of ByCache that a row belongs to.
func (s *Summary) Marker(r *Row) string {
	if s.ByCacheMarker == "observed" {
		return cmp.Or(r.ObservedCache, UnknownCache)
	}
	return cmp.Or(r.ExpectedCache, UnknownCache)
}
