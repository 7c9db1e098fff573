package result

// Preview is what a run would send, over all its repeats. It is what
// "tokentape replay --dry-run --json" prints.
type Preview struct {
	// Workload is the trace, and what would be taken from it.
	Workload Workload `json:"workload"`
	// Load is how the requests would be sent.
	Load Load `json:"load"`

	// Scheduled counts the requests, the skipped ones included.
	Scheduled int `json:"scheduled"`
	// Skipped counts those that would not be sent.
	Skipped int `json:"skipped"`
	// Skips counts the skipped requests by reason; see [Row.Error].
	Skips map[string]int `json:"skip_reasons"`
	// Clipped counts the requests that would be shortened to fit the target's context.
	Clipped int `json:"clipped"`
	// Endless is set if the figures are those of one pass of a timed closed loop.
	Endless bool `json:"endless"`

	// Sessions counts those with a request that would be sent, each copy by itself.
	Sessions int `json:"sessions"`
	// Duration is the seconds to the last send. It is zero if all are due at once,
	// or if the replies set the pace.
	Duration float64 `json:"duration_s"`
	// RequestRate is the requests sent a second, or nil if Duration is zero.
	RequestRate *float64 `json:"request_rate"`
	// PromptTokens is the planned length of all prompts that would be sent.
	PromptTokens int `json:"prompt_tokens"`
	// OutputTokens is the planned length of all their replies.
	OutputTokens int `json:"output_tokens"`

	// Warnings are what a reader should know before sending it.
	Warnings []string `json:"warnings"`
	// Plan is the plan that replay.Prepare wrote. A dry run has none.
	Plan *Prepared `json:"plan,omitempty"`
}
