package result

import "cmp"

// Summary is computed from the rows alone, over all repeats. Latencies and tokens
// are those of completed requests.
type Summary struct {
	// Scheduled counts the rows. It is the sum of the next four.
	Scheduled int `json:"scheduled"`
	// Completed counts the requests whose whole reply arrived.
	Completed int `json:"completed"`
	// Failed counts those that ended in an error.
	Failed int `json:"failed"`
	// Cancelled counts those that were sent, and given up by the replay.
	Cancelled int `json:"cancelled"`
	// Skipped counts those that were never sent.
	Skipped int `json:"skipped"`

	// Errors counts the failed requests by [Row.Error].
	Errors map[string]int `json:"errors"`
	// Cancels counts the cancelled requests by [Row.Error].
	Cancels map[string]int `json:"cancel_reasons"`
	// Skips counts the skipped requests by [Row.Error].
	Skips map[string]int `json:"skip_reasons"`
	// Clipped counts the requests that were sent shortened, to fit the target's context.
	Clipped int `json:"clipped"`
	// WithoutUsage counts the completed requests that had no token counts, and are
	// in no figure of tokens.
	WithoutUsage int `json:"without_usage"`
	// Lumped counts the completed requests that are [Row.Lumped].
	Lumped int `json:"lumped"`
	// TPOTEstimated counts those that have [Row.TPOTEstimated].
	TPOTEstimated int `json:"tpot_estimated"`

	// Duration is the seconds from the start to the end of the last reply, summed over repeats.
	Duration float64 `json:"duration_s"`
	// PromptTokens is the length of all prompts, as the target counted them.
	PromptTokens *int `json:"prompt_tokens"`
	// OutputTokens is the length of all replies, likewise.
	OutputTokens *int `json:"output_tokens"`
	// RequestThroughput is completed requests a second.
	RequestThroughput *float64 `json:"request_throughput"`
	// OutputThroughput is output tokens a second, of all requests together.
	OutputThroughput *float64 `json:"output_throughput"`
	// TotalTokenThroughput is prompt and output tokens a second.
	TotalTokenThroughput *float64 `json:"total_token_throughput"`
	// QueueGrows is set if the wait kept rising, so that a longer run would be worse.
	QueueGrows bool `json:"queue_grows"`

	// Latency has TTFT, TPOT, ITL and total latency.
	Latency
	// Lag describes [Row.Lag], of every request that was sent.
	Lag Distribution `json:"lag_ms"`
	// Wait describes [Row.Wait], of every request that was sent.
	Wait Distribution `json:"wait_ms"`
	// FirstAnswer describes [Row.FirstAnswer].
	FirstAnswer Distribution `json:"first_answer_ms"`
	// TTFTFromSchedule is TTFT with the lag added, as objectives judge it.
	TTFTFromSchedule Distribution `json:"ttft_from_schedule_ms"`
	// E2EFromSchedule is total latency with the lag added, as objectives judge it.
	E2EFromSchedule Distribution `json:"e2e_from_schedule_ms"`

	// ByCache splits the latencies by marker: "cold", "partial", "warm" or
	// [UnknownCache]. It has only the markers that some completed request had.
	ByCache map[string]Latency `json:"by_cache"`
	// ByCacheMarker is "observed" if ByCache follows [Row.ObservedCache], or
	// "expected" if the server reported no hits at all and it follows [Row.ExpectedCache].
	ByCacheMarker string `json:"by_cache_marker"`

	// ByClass breaks the run down by [Row.Class]. It is empty if no request has one.
	ByClass map[string]Group `json:"by_class"`
	// BySource breaks it down by [Row.Source], likewise.
	BySource map[string]Group `json:"by_source"`
}

// UnknownCache is the key in [Summary.ByCache] of the requests that have no marker.
const UnknownCache = "unknown"

// Marker is the key in ByCache of the group that a row belongs to.
func (s *Summary) Marker(r *Row) string {
	if s.ByCacheMarker == "observed" {
		return cmp.Or(r.ObservedCache, UnknownCache)
	}
	return cmp.Or(r.ExpectedCache, UnknownCache)
}

// Latency describes the timing of a set of completed requests.
type Latency struct {
	// TTFT describes [Row.TTFT], the milliseconds to the first token.
	TTFT Distribution `json:"ttft_ms"`
	// TPOT describes [Row.TPOT], each request's milliseconds for an output token.
	TPOT Distribution `json:"tpot_ms"`
	// ITL describes the [Row.Gaps] of all requests together, so it counts gaps and
	// not requests. An event can hold several tokens.
	ITL Distribution `json:"itl_ms"`
	// E2E describes [Row.E2E], the milliseconds to the end of the reply.
	E2E Distribution `json:"e2e_ms"`
	// TokensPerSecond describes [Row.TokensPerSecond], the speed that one client sees.
	TokensPerSecond Distribution `json:"tok_s"`
}

// Spread is how a figure varied between repeats.
type Spread struct {
	Figure string    `json:"figure"` // its key in the summary, such as "ttft_ms.p95"
	Values []float64 `json:"values"` // of the repeats that have it, in order
	Min    float64   `json:"min"`    // the least of them
	Mean   float64   `json:"mean"`   // their mean
	Max    float64   `json:"max"`    // the greatest
	Spread *float64  `json:"spread"` // Max less Min, over Mean; nil if that is zero
}
