package result

// Names in [Summary.ByClass] and [Summary.BySource] that no class or source has.
const (
	Unnamed = "(none)"   // the requests without one
	Others  = "(others)" // all but the [MaxGroups] with the most requests
)

// MaxGroups is how many classes, or sources, a summary tells apart.
const MaxGroups = 50

// Group is what a run did to the requests of one class or one source.
type Group struct {
	// Scheduled counts its rows.
	Scheduled int `json:"scheduled"`
	// Completed counts the requests whose whole reply arrived.
	Completed int `json:"completed"`
	// Failed counts those that ended in an error.
	Failed int `json:"failed"`

	// PromptTokens is the length of the completed requests' prompts, as the target counted them.
	PromptTokens *int `json:"prompt_tokens"`
	// OutputTokens is the length of their replies, likewise.
	OutputTokens *int `json:"output_tokens"`
	// CachedShare is how much of the prompts was cached, in the requests where the target told.
	CachedShare *float64 `json:"cached_share"`
	// RequestThroughput is its completed requests for each second of the whole run.
	RequestThroughput *float64 `json:"request_throughput"`

	// Latency has TTFT, TPOT, ITL and total latency.
	Latency
	// Objectives judges its requests alone, by the objectives that cover any of them, and
	// is nil if none does. The run's own verdict does not depend on it.
	Objectives *Objectives `json:"objectives"`
}
