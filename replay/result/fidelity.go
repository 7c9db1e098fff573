package result

// Fidelity compares the replay with the recording and the plan. Shares and
// errors are fractions, not percentages.
type Fidelity struct {
	// Faithful says whether the server got the work that was recorded, allowing for
	// what was changed on purpose. It is nil if that cannot be known, and for a run
	// of a release that did not judge it.
	Faithful *bool `json:"faithful"`
	// UnfaithfulReasons says, in words for people, what differs, by how much, and
	// whether that made the test easier or harder than the real traffic.
	UnfaithfulReasons []string `json:"unfaithful_reasons"`
	// UnknownReasons says, in words for people, why Faithful is nil.
	UnknownReasons []string `json:"unknown_reasons"`
	// Basis is what the verdict rests on beside the rows.
	Basis Basis `json:"basis"`

	// PromptTokens compares the lengths of the prompts.
	PromptTokens TokenFidelity `json:"prompt_tokens"`
	// OutputTokens compares the lengths of the replies.
	OutputTokens TokenFidelity `json:"output_tokens"`
	// Arrivals says whether the requests left on time.
	Arrivals ArrivalFidelity `json:"arrivals"`
	// Cache compares the prefix-cache hits.
	Cache CacheFidelity `json:"cache"`
	// Turns says how the later turns of sessions were sent.
	Turns TurnFidelity `json:"turns"`
}

// Basis is what came of holding the completed requests' cached counts against the
// recording's, and against what their prompts share.
type Basis struct {
	// CheckedTokens is the prompt tokens of the requests whose hits were compared.
	CheckedTokens int `json:"checked_tokens"`
	// LiteralTokens is those of the others whose text or block ids are in the trace,
	// so that what they share needs no check.
	LiteralTokens int `json:"literal_tokens"`
	// UncheckedTokens is those of the requests that lack a count to compare.
	UncheckedTokens int `json:"unchecked_tokens"`
	// Unchecked says why they do.
	Unchecked string `json:"unchecked,omitempty"`

	// UnexplainedTokens is by how many hits the replay exceeds the recording, or if
	// negative falls short of it, after all that a setting or another cache explains.
	UnexplainedTokens int `json:"unexplained_tokens"`
	// DoubtfulTokens is a further difference, which may or may not be the replay's fault.
	DoubtfulTokens int `json:"doubtful_tokens"`
	// Doubt says why that cannot be told.
	Doubt string `json:"doubt,omitempty"`

	// MarkerTokens is the most that salt markers added to the prompts.
	MarkerTokens int `json:"marker_tokens"`
	// PromptDoubt says why the same prompts may have other counts on the target, if they may.
	PromptDoubt string `json:"prompt_doubt,omitempty"`
	// SetAside says why the target's cached counts are in no row and no figure, if they are not.
	SetAside string `json:"set_aside,omitempty"`
	// BlockSize is that of the target's cache, if its hits showed it to be larger than it told.
	BlockSize int `json:"block_size,omitempty"`
}

// TokenFidelity covers the completed, unclipped requests that have both counts;
// for output tokens, only those whose length no grammar decides.
type TokenFidelity struct {
	// Compared counts those requests.
	Compared int `json:"compared"`
	// Recorded is their tokens in the trace, times any [Selection.ScaleLengths].
	Recorded int `json:"recorded"`
	// Replayed is their tokens as the target counted them.
	Replayed int `json:"replayed"`
	// ExactShare is the share of them whose two counts are equal.
	ExactShare *float64 `json:"exact_share"`
	// Error is how far each was off, either way, as a share of its recorded count.
	Error Distribution `json:"error"`
	// Estimated counts the requests sent whose recording had no such count.
	Estimated int `json:"estimated"`
}

// ArrivalFidelity compares send times with the schedule. The rates are the first
// repeat's, and nil if there is no time between its first request and its last.
type ArrivalFidelity struct {
	// IntendedRate is requests a second, by the times that they were due.
	IntendedRate *float64 `json:"intended_rate"`
	// AchievedRate is requests a second, by the times that they were sent.
	AchievedRate *float64 `json:"achieved_rate"`
	// GeneratorLag is the lag without the wait under a concurrency cap.
	GeneratorLag Distribution `json:"generator_lag_ms"`
}

// CacheFidelity compares the prefix-cache hits of the completed requests. Each
// share is of the prompt tokens of the requests for which it is known.
type CacheFidelity struct {
	// RecordedShare is what the recorded server had cached.
	RecordedShare *float64 `json:"recorded_share"`
	// ExpectedShare is what an unlimited cache in the declared state would have held.
	ExpectedShare *float64 `json:"expected_share"`
	// ObservedShare is what the target said that it had cached.
	ObservedShare *float64 `json:"observed_share"`
	// Observed counts the completed requests that reported their hits.
	Observed int `json:"observed"`

	// ExcessRequests counts the requests with more hits than the declared state
	// can explain. Any one makes the run invalid.
	ExcessRequests int `json:"excess_requests"`
	// ExcessTokens is the hits of those requests that cannot be explained.
	ExcessTokens int `json:"excess_tokens"`
	// LostRequests counts the requests with clearly fewer hits than expected,
	// because of eviction, routing, or a prefix that was still being computed.
	LostRequests int `json:"lost_requests"`
	// LostTokens is the hits that those requests missed.
	LostTokens int `json:"lost_tokens"`

	// Metrics is nil if the server has no cache counters, and for a shard.
	Metrics *CacheCounters `json:"metrics"`
}

// CacheCounters is how far the server's own counters rose during the run,
// other clients' traffic included.
type CacheCounters struct {
	// HitTokens is the prompt tokens that were found in the cache.
	HitTokens int `json:"hit_tokens"`
	// QueriedTokens is the prompt tokens that were looked up.
	QueriedTokens int `json:"queried_tokens"`
}

// TurnFidelity covers the requests that follow another of their session.
type TurnFidelity struct {
	// Following counts those requests.
	Following int `json:"following"`
	// Overlapped counts those that were sent before the previous turn had ended.
	Overlapped int `json:"overlapped"`
	// FreshHistory counts those that sent back the reply that the target had given.
	FreshHistory int `json:"fresh_history"`
	// RecordedHistory counts those that sent back the recorded reply.
	RecordedHistory int `json:"recorded_history"`
}
