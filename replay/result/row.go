package result

import "github.com/google/uuid"

// Results. Every scheduled request has exactly one.
const (
	Completed = "completed"
	Failed    = "failed"
	Cancelled = "cancelled"
	Skipped   = "skipped"
)

// Reasons for a skip or a cancellation that arise in a run, beside those that
// the workload package finds in a trace.
const (
	ReasonTooLong    = "too_long"    // for the target's context
	ReasonUnsaltable = "unsaltable"  // token ids, on a server without cache_salt
	ReasonNoText     = "no_text"     // a shape record, in a run that saves replies
	ReasonOverload   = "overload"    // too many requests were open already
	ReasonDuration   = "duration"    // the run's time was up
	ReasonErrorRate  = "error_rate"  // the run was stopped for its failures
	ReasonHopeless   = "hopeless"    // the objectives could no longer be met
	ReasonInterrupt  = "interrupted" // by a signal
	ReasonLate       = "late"        // its shard was not ready at the start
	ReasonAsRecorded = "as_recorded" // the recorded client cancelled it too
)

// What stood for the previous reply in a request whose client had sent it back.
const (
	HistoryFresh    = "fresh"
	HistoryRecorded = "recorded"
)

// Row is one scheduled request. Times are in milliseconds; nil and the empty
// string are null.
type Row struct {
	ID     uuid.UUID `parquet:"id"`
	Copy   int       `parquet:"copy"`
	Pass   int       `parquet:"pass"`
	Repeat int       `parquet:"repeat"`

	Session int    `parquet:"session"`
	API     string `parquet:"api,optional,dict"`
	Model   string `parquet:"model,optional,dict"`
	Class   string `parquet:"class,optional,dict"`
	Stream  bool   `parquet:"stream"`

	Result       string `parquet:"result,dict"`
	Error        string `parquet:"error,optional,dict"` // a class or a reason, never the server's words
	Status       *int   `parquet:"status"`
	FinishReason string `parquet:"finish_reason,optional,dict"`

	// From the start of the run.
	Scheduled float64  `parquet:"scheduled_ms"`
	Sent      *float64 `parquet:"sent_ms"`
	// Wait is the part of the lag that was spent under the concurrency cap.
	Wait *float64 `parquet:"wait_ms"`

	// From the send.
	TTFT        *float64  `parquet:"ttft_ms"`
	FirstAnswer *float64  `parquet:"first_answer_ms"`
	E2E         *float64  `parquet:"e2e_ms"`
	TPOT        *float64  `parquet:"tpot_ms"`
	Gaps        []float32 `parquet:"gaps_ms,list"`

	PromptTokens *int `parquet:"prompt_tokens"`
	OutputTokens *int `parquet:"output_tokens"`
	CachedTokens *int `parquet:"cached_tokens"`

	ExpectedCache  string `parquet:"expected_cache,optional,dict"`
	ObservedCache  string `parquet:"observed_cache,optional,dict"`
	ExpectedCached *int   `parquet:"expected_cached_tokens"`
	// AllowedCached is the most hits that the declared cache state can explain.
	AllowedCached *int `parquet:"allowed_cached_tokens"`

	PlannedPrompt   int    `parquet:"planned_prompt_tokens"`
	PlannedOutput   int    `parquet:"planned_output_tokens"`
	OutputEstimated bool   `parquet:"output_estimated"`
	Constrained     bool   `parquet:"constrained"`
	Clipped         bool   `parquet:"clipped"`
	History         string `parquet:"history,optional,dict"`
	Overlapped      *bool  `parquet:"overlapped"` // with the turn before it; null for a first turn

	RecordedPrompt *int     `parquet:"recorded_prompt_tokens"`
	RecordedOutput *int     `parquet:"recorded_output_tokens"`
	RecordedCached *int     `parquet:"recorded_cached_tokens"`
	RecordedTTFT   *float64 `parquet:"recorded_ttft_ms"`
	RecordedE2E    *float64 `parquet:"recorded_e2e_ms"`
}

// Lag is how long after its time the request was sent.
func (r *Row) Lag() *float64 {
	if r.Sent == nil {
		return nil
	}
	return new(max(0, *r.Sent-r.Scheduled))
}

// FromSchedule adds the lag to a latency, so that a queue in the client hides nothing.
func (r *Row) FromSchedule(latency *float64) *float64 {
	if latency == nil || r.Sent == nil {
		return nil
	}
	return new(*latency + *r.Lag())
}

// TokensPerSecond is the output tokens over the time after the first one.
func (r *Row) TokensPerSecond() *float64 {
	if r.TPOT == nil || *r.E2E <= *r.TTFT {
		return nil
	}
	return new(float64(*r.OutputTokens) / (*r.E2E - *r.TTFT) * 1000)
}
