package result

import "slices"

// Version is the newest format of run directory that this release reads, and the
// one that it writes.
const Version = 1

// Record is all that is known of a run but its rows. It is run.json, and what
// "tokentape replay --json" prints. Check [Record.Valid] or [Record.Passed]
// before using any figure.
type Record struct {
	// V is the format's version; see [Version].
	V int `json:"v"`
	// Valid is set if the run was carried out as declared. Failed requests and
	// missed objectives do not make it invalid.
	Valid bool `json:"valid"`
	// InvalidReasons says, in words for people, why Valid is false.
	InvalidReasons []string `json:"invalid_reasons"`
	// Partial is set if the run ended before its schedule did, or lacks a shard.
	Partial bool `json:"partial"`
	// Recovered is set if the process died, so that the run has only the rows that had finished.
	Recovered bool `json:"recovered,omitempty"`
	// Warnings are what a reader of the figures should know, in words for people.
	Warnings []string `json:"warnings"`

	// Contract is what was sent, how, and to which server.
	Contract Contract `json:"contract"`
	// Summary has the counts, throughput and latencies, over all repeats.
	Summary Summary `json:"summary"`
	// Fidelity says how closely the replay followed the recording.
	Fidelity Fidelity `json:"fidelity"`
	// Objectives is nil if the run had none, and for a shard.
	Objectives *Objectives `json:"objectives"`

	// Server is what the server's own metrics showed.
	Server Server `json:"server"`
	// Attribution says where the mean TTFT was spent. It is nil unless the
	// server's metrics allow that.
	Attribution *Attribution `json:"attribution"`
	// Spread is how the main figures varied between repeats. It is empty for a single run.
	Spread []Spread `json:"spread"`
	// ColdStart is how slow the very first requests were. It can be nil.
	ColdStart *ColdStart `json:"cold_start"`
	// Scores are those found in the attachments.
	Scores []Score `json:"scores"`
}

// Passed reports whether the run is valid and met its objectives, if it had any.
// The command exits with 0 exactly then.
func (r *Record) Passed() bool {
	return r.Valid && (r.Objectives == nil || r.Objectives.Met)
}

// StoppedBy reports whether any request was skipped or cancelled for a reason,
// such as [ReasonErrorRate].
func (r *Record) StoppedBy(reason string) bool {
	return r.Summary.Skips[reason]+r.Summary.Cancels[reason] > 0
}

// MaxGeneratorLag is the p99 of [ArrivalFidelity.GeneratorLag], in milliseconds,
// above which a run is invalid.
const MaxGeneratorLag = 100

// GeneratorFellBehind reports whether the run measured the load generator and
// not the server: it lagged by more than [MaxGeneratorLag], had too many
// requests open to send more, or ran out of descriptors, ports or memory.
func (r *Record) GeneratorFellBehind() bool {
	if slices.ContainsFunc([]string{ReasonOverload, ReasonNoDescriptors, ReasonNoPorts, ReasonNoMemory}, r.StoppedBy) {
		return true
	}
	if r.Contract.Load.Arrivals == ArrivalsAtOnce {
		return false // requests that are all due at once cannot all be on time
	}
	lag := r.Fidelity.Arrivals.GeneratorLag.P99
	return lag != nil && *lag > MaxGeneratorLag
}

// Score is one result from an attached file of lm-evaluation-harness.
type Score struct {
	// Task is the harness's name for it, such as "gsm8k".
	Task string `json:"task"`
	// Metric is how the task was scored, such as "exact_match".
	Metric string `json:"metric"`
	// Value is the score.
	Value float64 `json:"value"`
	// StandardError is nil if the file gave none.
	StandardError *float64 `json:"standard_error"`
}

// Name is the task and the metric.
func (s Score) Name() string { return s.Task + " " + s.Metric }
