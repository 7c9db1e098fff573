package result

import "cmp"

// Latency describes the timing of a set of completed requests.
type Latency struct {
	TTFT            Distribution `json:"ttft_ms"`
	TPOT            Distribution `json:"tpot_ms"`
	ITL             Distribution `json:"itl_ms"`
	E2E             Distribution `json:"e2e_ms"`
	TokensPerSecond Distribution `json:"tok_s"`
}

// Spread is how a figure varied between repeats.
type Spread struct {
	Figure string    `json:"figure"`
	Values []float64 `json:"values"`
	Min    float64   `json:"min"`
	Mean   float64   `json:"mean"`
	Max    float64   `json:"max"`
	Spread *float64  `json:"spread"` // max less min, over the mean
}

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
	Lag              Distribution `json:"lag_ms"`
	Wait             Distribution `json:"wait_ms"`
	FirstAnswer      Distribution `json:"first_answer_ms"`
	TTFTFromSchedule Distribution `json:"ttft_from_schedule_ms"`
	E2EFromSchedule  Distribution `json:"e2e_from_schedule_ms"`

	// ByCache splits the latencies by marker: the observed one, or the expected
	// one if the server reported no hits at all, as ByCacheMarker says.
	ByCache       map[string]Latency `json:"by_cache"`
	ByCacheMarker string             `json:"by_cache_marker"`
}

// Marker is the group of ByCache that a row belongs to.
func (s *Summary) Marker(r *Row) string {
	if s.ByCacheMarker == "observed" {
		return cmp.Or(r.ObservedCache, UnknownCache)
	}
	return cmp.Or(r.ExpectedCache, UnknownCache)
}
