package result

import "github.com/google/uuid"

// The values of [Row.Result]. Every scheduled request has exactly one.
const (
	Completed = "completed" // the whole reply arrived
	Failed    = "failed"    // by the server's or the network's doing
	Cancelled = "cancelled" // sent, and given up by the replay
	Skipped   = "skipped"   // never sent
)

// The values of [Row.Error] for a request that the run skipped or cancelled.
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

// The values of [Row.History].
const (
	HistoryFresh    = "fresh"    // the reply that the target had just given
	HistoryRecorded = "recorded" // the reply in the trace
)

// Row is one scheduled request, and one row of requests.parquet. ID, Copy, Pass
// and Repeat together are its key. Times are in milliseconds; nil and the empty
// string mean unknown.
//
// A request that failed can have latencies too, so check Result before using
// them. An output event is a stream event with text, reasoning or tool-call data.
type Row struct {
	// ID is that of the trace's record.
	ID uuid.UUID `parquet:"id" json:"id,omitzero"`
	// Copy is which copy of its session it belongs to under --users, from 0.
	Copy int `parquet:"copy" json:"copy,omitzero"`
	// Pass is which time through the trace it was sent under --loop, from 0.
	Pass int `parquet:"pass" json:"pass,omitzero"`
	// Repeat is which measurement it belongs to under --repeat, from 0.
	Repeat int `parquet:"repeat" json:"repeat,omitzero"`

	// Session numbers its session within the trace.
	Session int `parquet:"session" json:"session,omitzero"`
	// API is the one that it used, such as "chat".
	API string `parquet:"api,optional,dict" json:"api,omitzero"`
	// Model is the one that the target was asked for.
	Model string `parquet:"model,optional,dict" json:"model,omitzero"`
	// Class is the record's, if it has one.
	Class string `parquet:"class,optional,dict" json:"class,omitzero"`
	// Source is the proxy that recorded it, if the record says.
	Source string `parquet:"source,optional,dict" json:"source,omitzero"`
	// Stream is set if it asked for a streamed reply.
	Stream bool `parquet:"stream" json:"stream,omitzero"`
	// Replies is how many it asked for, by n or a list of prompts. Zero is unknown.
	Replies int `parquet:"replies" json:"replies,omitzero"`

	// Result is [Completed], [Failed], [Cancelled] or [Skipped].
	Result string `parquet:"result,dict" json:"result,omitzero"`
	// Error says why it did not complete, and is never the server's own words. It
	// is a class of failure such as "timeout" or "http_500", a reason of the run's
	// such as [ReasonTooLong], or a reason in the trace such as "no_body".
	Error string `parquet:"error,optional,dict" json:"error,omitzero"`
	// Status is the HTTP status, or nil if no headers arrived. A refusal that a
	// 200 held in place of any output has its own code here.
	Status *int `parquet:"status" json:"status,omitzero"`
	// FinishReason is why the reply ended, such as "stop" or "length".
	FinishReason string `parquet:"finish_reason,optional,dict" json:"finish_reason,omitzero"`

	// Scheduled is when it was due, from the start of its repeat.
	Scheduled float64 `parquet:"scheduled_ms" json:"scheduled_ms,omitzero"`
	// Sent is when it was sent, likewise. It is nil if it was skipped.
	Sent *float64 `parquet:"sent_ms" json:"sent_ms,omitzero"`
	// Wait is the part of the lag that was spent under the concurrency cap.
	Wait *float64 `parquet:"wait_ms" json:"wait_ms,omitzero"`

	// TTFT is the time from the send to the first output event.
	TTFT *float64 `parquet:"ttft_ms" json:"ttft_ms,omitzero"`
	// FirstAnswer is the time from the send to the first text that is neither
	// reasoning nor a tool call.
	FirstAnswer *float64 `parquet:"first_answer_ms" json:"first_answer_ms,omitzero"`
	// E2E is the time from the send to the end of the reply, or to the failure.
	// It is the only latency that an unstreamed request has.
	E2E *float64 `parquet:"e2e_ms" json:"e2e_ms,omitzero"`
	// TPOT is the time from the first output event to the last, over the tokens
	// that were streamed after the first event. Several replies are each timed alone.
	TPOT *float64 `parquet:"tpot_ms" json:"tpot_ms,omitzero"`
	// TPOTEstimated is set if the server counted more tokens than it streamed, without
	// saying how many, so that TPOT rests on the text.
	TPOTEstimated bool `parquet:"tpot_estimated" json:"tpot_estimated,omitzero"`
	// Lumped is set if a stream was asked for and the reply came all at once. It then
	// has no TPOT and no gaps.
	Lumped bool `parquet:"lumped" json:"lumped,omitzero"`
	// Gaps are the times between output events, in order. A request for several
	// replies at once has none.
	Gaps []float32 `parquet:"gaps_ms,list" json:"gaps_ms,omitzero"`

	// PromptTokens is the prompt's length, as the target counted it.
	PromptTokens *int `parquet:"prompt_tokens" json:"prompt_tokens,omitzero"`
	// OutputTokens is the reply's length, likewise.
	OutputTokens *int `parquet:"output_tokens" json:"output_tokens,omitzero"`
	// CachedTokens is how much of the prompt the target said that it had cached.
	CachedTokens *int `parquet:"cached_tokens" json:"cached_tokens,omitzero"`

	// ExpectedCache is the marker that ExpectedCached gives; see ObservedCache.
	ExpectedCache string `parquet:"expected_cache,optional,dict" json:"expected_cache,omitzero"`
	// ObservedCache is the marker that CachedTokens gives: "cold" if under a tenth
	// of the prompt was cached, "partial" if under half, and otherwise "warm".
	ObservedCache string `parquet:"observed_cache,optional,dict" json:"observed_cache,omitzero"`
	// ExpectedCached is the hits that an unlimited cache in the declared state would give.
	ExpectedCached *int `parquet:"expected_cached_tokens" json:"expected_cached_tokens,omitzero"`
	// AllowedCached is the most hits that the declared cache state can explain.
	AllowedCached *int `parquet:"allowed_cached_tokens" json:"allowed_cached_tokens,omitzero"`

	// PlannedPrompt is how many tokens the prompt was meant to have.
	PlannedPrompt int `parquet:"planned_prompt_tokens" json:"planned_prompt_tokens,omitzero"`
	// PlannedOutput is how many its replies were meant to have, together.
	PlannedOutput int `parquet:"planned_output_tokens" json:"planned_output_tokens,omitzero"`
	// OutputEstimated is set if PlannedOutput is an estimate, and not the recorded count.
	OutputEstimated bool `parquet:"output_estimated" json:"output_estimated,omitzero"`
	// Constrained is set if a grammar decides the reply's length, so that it cannot be forced.
	Constrained bool `parquet:"constrained" json:"constrained,omitzero"`
	// Clipped is set if the request was shortened to fit the target's context.
	Clipped bool `parquet:"clipped" json:"clipped,omitzero"`
	// History is what stood for the previous reply, if the recorded client had sent
	// that back: [HistoryFresh] or [HistoryRecorded].
	History string `parquet:"history,optional,dict" json:"history,omitzero"`
	// Overlapped says whether it was sent before the previous turn of its session
	// had ended. It is nil for a first turn.
	Overlapped *bool `parquet:"overlapped" json:"overlapped,omitzero"`

	// RecordedPrompt is the prompt's length in the trace, times any [Selection.ScaleLengths].
	RecordedPrompt *int `parquet:"recorded_prompt_tokens" json:"recorded_prompt_tokens,omitzero"`
	// RecordedOutput is the reply's length, likewise.
	RecordedOutput *int `parquet:"recorded_output_tokens" json:"recorded_output_tokens,omitzero"`
	// RecordedCached is the cached tokens, likewise.
	RecordedCached *int `parquet:"recorded_cached_tokens" json:"recorded_cached_tokens,omitzero"`
	// RecordedTTFT is the TTFT in the trace.
	RecordedTTFT *float64 `parquet:"recorded_ttft_ms" json:"recorded_ttft_ms,omitzero"`
	// RecordedE2E is the total latency in the trace.
	RecordedE2E *float64 `parquet:"recorded_e2e_ms" json:"recorded_e2e_ms,omitzero"`
}

// Lag is how many milliseconds after its time the request was sent, or nil if it was not.
func (r *Row) Lag() *float64 {
	if r.Sent == nil {
		return nil
	}
	return new(max(0, *r.Sent-r.Scheduled))
}

// FromSchedule adds the lag to one of the row's latencies, so that a queue in the
// client hides nothing. Objectives judge TTFT and total latency so.
func (r *Row) FromSchedule(latency *float64) *float64 {
	if latency == nil || r.Sent == nil {
		return nil
	}
	return new(*latency + *r.Lag())
}

// TokensPerSecond is the speed of one reply: the inverse of TPOT. It is nil for a
// request that has none.
func (r *Row) TokensPerSecond() *float64 {
	if r.TPOT == nil || *r.TPOT <= 0 {
		return nil
	}
	return new(1000 / *r.TPOT)
}
