package result

// Preview is what a run would send, over all its repeats.
type Preview struct {
	Workload Workload `json:"workload"`
	Load     Load     `json:"load"`

	Scheduled int            `json:"scheduled"`
	Skipped   int            `json:"skipped"`
	Skips     map[string]int `json:"skip_reasons"`
	Clipped   int            `json:"clipped"`
	// Endless is set if the figures are those of one pass of a timed closed loop.
	Endless bool `json:"endless"`

	// Of the requests that would be sent.
	Sessions     int      `json:"sessions"`
	Duration     float64  `json:"duration_s"` // to the last send
	RequestRate  *float64 `json:"request_rate"`
	PromptTokens int      `json:"prompt_tokens"`
	OutputTokens int      `json:"output_tokens"`

	Warnings []string  `json:"warnings"`
	Plan     *Prepared `json:"plan,omitempty"` // under --prepare
}
