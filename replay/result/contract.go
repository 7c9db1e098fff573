package result

import "time"

// Contract is what a run declares. Its workload, deployment and load must be
// equal for two runs to be comparable.
type Contract struct {
	// Question is what the run is meant to answer, such as [QuestionDemand].
	Question string `json:"question"`
	// Workload is which requests were sent.
	Workload Workload `json:"workload"`
	// Deployment is the server that they were sent to.
	Deployment Deployment `json:"deployment"`
	// Load is how they were sent.
	Load Load `json:"load"`
	// Output is where the run was written and how to repeat it.
	Output Output `json:"output"`
}

// The values of [Contract.Question].
const (
	QuestionDemand     = "expected demand" // does the server carry this traffic?
	QuestionCapacity   = "capacity"        // how much can it carry?
	QuestionRegression = "regression"      // did a change make it worse?
	QuestionOverhead   = "overhead"        // what does a gateway or a proxy add?
)

// Workload identifies the trace and what was taken from it.
type Workload struct {
	// Hash is "sha256:" and the hash of the records, whichever files held them.
	Hash string `json:"hash"`
	// Records counts the trace's requests, before any selection.
	Records int `json:"records"`
	// Dropped counts the requests that the proxy served and could not record.
	Dropped int `json:"dropped"`
	// Modes are how the selected requests were sanitized: "shape", "redact" or "raw".
	Modes []string `json:"modes"`
	// APIs are those of the selected requests, such as "chat".
	APIs []string `json:"apis"`
	// Selection is what was changed.
	Selection Selection `json:"selection"`
}

// Selection lists every change to the trace; what was not asked for is zero.
type Selection struct {
	// Models are the recorded models whose requests were kept.
	Models []string `json:"models,omitempty"`
	// APIs are those whose requests were kept.
	APIs []string `json:"apis,omitempty"`
	// Classes are those whose requests were kept.
	Classes []string `json:"classes,omitempty"`
	// Sources are the proxies whose requests were kept.
	Sources []string `json:"sources,omitempty"`

	// From is where the window begins, in seconds after the trace's first request.
	From float64 `json:"from_s,omitempty"`
	// To is where it ends, likewise.
	To float64 `json:"to_s,omitempty"`
	// Peak is the length in seconds of the busiest window, if that was taken.
	Peak float64 `json:"peak_s,omitempty"`
	// PeakBy is the measure of busy: "tokens" or "requests".
	PeakBy string `json:"peak_by,omitempty"`

	// Sample is the share of whole sessions that was kept.
	Sample float64 `json:"sample,omitempty"`
	// Replicas is "N:M" for a trace recorded on N replicas and replayed on M.
	Replicas string `json:"replicas,omitempty"`
	// ClassUsers are the factors by which single classes were scaled, such as "agents=3x".
	ClassUsers []string `json:"class_users,omitempty"`
	// MaxGap is the seconds to which longer silences were shortened.
	MaxGap float64 `json:"max_gap_s,omitempty"`
	// Limit is how many requests were taken.
	Limit int `json:"limit,omitempty"`
	// Duration is the seconds after which no more were sent.
	Duration float64 `json:"duration_s,omitempty"`
	// Loop is set if the trace was sent again and again, up to Limit or Duration.
	Loop bool `json:"loop,omitempty"`
	// TooLong is what was done with a request beyond the target's context: "skip" or "clip".
	TooLong string `json:"too_long,omitempty"`

	// ScaleLengths is the factor by which prompts and replies were made longer or shorter.
	ScaleLengths float64 `json:"scale_lengths,omitempty"`

	// Other holds any further setting by its key in run.json, so that two runs which
	// differ in one that has no field here are not taken for the same.
	Other map[string]any `json:"-"`
}

// Scaled reports whether the run's "recorded" counts are a multiple of the trace's.
func (s Selection) Scaled() bool { return s.ScaleLengths != 0 && s.ScaleLengths != 1 }

// Deployment is the server under test, as far as it told.
type Deployment struct {
	// Target is its URL.
	Target string `json:"target"`
	// Simulated is set for the simulator, whose figures say nothing about real hardware.
	Simulated bool `json:"simulated"`
	// Engine is the kind of server, such as "vllm".
	Engine *string `json:"engine"`
	// Version is the engine's.
	Version *string `json:"version"`
	// Models are those that the requests were sent to.
	Models []string `json:"models"`
	// ContextLength is the shortest context among those models, in tokens.
	ContextLength *int `json:"context_length"`
	// BlockSize is how many tokens a block of its prefix cache holds.
	BlockSize *int `json:"block_size"`

	// CacheTokens is how many tokens that cache holds, over all the engines that were watched.
	CacheTokens *int `json:"cache_tokens"`
	// CacheSettings are the cache's, under the names that the engine's metrics give them.
	CacheSettings map[string]string `json:"cache_settings"`
	// Labels are what the user said of it, such as the GPU, with credentials taken out.
	Labels map[string]string `json:"labels"`
	// MissingLabels names the usual labels that were not given.
	MissingLabels []string `json:"missing_labels"`
	// Varied names the labels that differ between the runs of its sweep, if it is part of one.
	Varied []string `json:"varied,omitempty"`
	// Series is the same in all the runs of that sweep.
	Series string `json:"series,omitempty"`
	// FromLog names the labels that were read from the server's start-up log.
	FromLog []string `json:"from_log,omitempty"`
	// Memory is what that log tells of it, if one was attached.
	Memory *Memory `json:"memory,omitempty"`
}

// Output says where the run was written and how to repeat it.
type Output struct {
	// Dir is the run directory, or empty if none was written.
	Dir string `json:"dir"`
	// Started is when the measurement began; with repeats, the last one.
	Started time.Time `json:"started"`
	// Command is the command line, with credentials taken out.
	Command string `json:"command"`

	// Attachments names the files that were kept with the run.
	Attachments []string `json:"attachments,omitempty"`

	// Shard is nil unless this run is one part of a sharded replay.
	Shard *Shard `json:"shard,omitempty"`
	// Shards is how many shards the replay had, if this run was merged from them.
	Shards int `json:"shards,omitempty"`
}
