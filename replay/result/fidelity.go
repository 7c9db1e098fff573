package result

// Fidelity compares the replay with the recording and the plan. Shares and
// errors are fractions, not percentages.
type Fidelity struct {
	PromptTokens TokenFidelity   `json:"prompt_tokens"`
	OutputTokens TokenFidelity   `json:"output_tokens"`
	Arrivals     ArrivalFidelity `json:"arrivals"`
	Cache        CacheFidelity   `json:"cache"`
	Turns        TurnFidelity    `json:"turns"`
}

// TokenFidelity covers the completed, unclipped requests that have both counts;
// for output tokens, only those whose length no grammar decides.
type TokenFidelity struct {
	Compared   int          `json:"compared"`
	Recorded   int          `json:"recorded"`
	Replayed   int          `json:"replayed"`
	ExactShare *float64     `json:"exact_share"`
	Error      Distribution `json:"error"`
	// Estimated counts the requests sent whose recording had no such count.
	Estimated int `json:"estimated"`
}

// ArrivalFidelity compares send times with the schedule. The rates are the first repeat's.
type ArrivalFidelity struct {
	IntendedRate *float64 `json:"intended_rate"`
	AchievedRate *float64 `json:"achieved_rate"`
	// GeneratorLag is the lag without the wait under a concurrency cap.
	GeneratorLag Distribution `json:"generator_lag_ms"`
}

// CacheFidelity compares prefix-cache hits, as shares of prompt tokens.
type CacheFidelity struct {
	RecordedShare *float64 `json:"recorded_share"`
	ExpectedShare *float64 `json:"expected_share"`
	ObservedShare *float64 `json:"observed_share"`
	// Observed counts the completed requests that reported their hits.
	Observed int `json:"observed"`

	// Hits that the declared state cannot explain.
	ExcessRequests int `json:"excess_requests"`
	ExcessTokens   int `json:"excess_tokens"`
	// Hits that were expected and did not happen: eviction or routing loss.
	LostRequests int `json:"lost_requests"`
	LostTokens   int `json:"lost_tokens"`

	// Metrics is nil if the server has no cache counters.
	Metrics *CacheCounters `json:"metrics"`
}

// CacheCounters is how far the server's own counters rose during the run,
// other clients' traffic included.
type CacheCounters struct {
	HitTokens     int `json:"hit_tokens"`
	QueriedTokens int `json:"queried_tokens"`
}

// TurnFidelity covers the requests that follow another of their session.
type TurnFidelity struct {
	Following       int `json:"following"`
	Overlapped      int `json:"overlapped"`
	FreshHistory    int `json:"fresh_history"`
	RecordedHistory int `json:"recorded_history"`
}
