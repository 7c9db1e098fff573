// Package result holds what a replay measured: its record and its rows.
package result

import (
	"fmt"
	"strings"
	"time"
)

// Score is one result from lm-evaluation-harness.
type Score struct {
	Task          string   `json:"task"`
	Metric        string   `json:"metric"`
	Value         float64  `json:"value"`
	StandardError *float64 `json:"standard_error"`
}

// Name is the task and the metric.
func (s Score) Name() string { return s.Task + " " + s.Metric }

// Questions that a run can be made to answer.
const (
	QuestionDemand     = "expected demand"
	QuestionCapacity   = "capacity"
	QuestionRegression = "regression"
	QuestionOverhead   = "overhead"
)

// Version is the run directory's format version.
const Version = 1

// Record is run.json.
type Record struct {
	V              int      `json:"v"`
	Valid          bool     `json:"valid"`
	InvalidReasons []string `json:"invalid_reasons"`
	// Partial is set if the run ended before its schedule did.
	Partial  bool     `json:"partial"`
	Warnings []string `json:"warnings"`

	Contract   Contract    `json:"contract"`
	Summary    Summary     `json:"summary"`
	Fidelity   Fidelity    `json:"fidelity"`
	Objectives *Objectives `json:"objectives"`

	Server      Server       `json:"server"`
	Attribution *Attribution `json:"attribution"`
	Spread      []Spread     `json:"spread"` // empty for a single run
	ColdStart   *ColdStart   `json:"cold_start"`
	Scores      []Score      `json:"scores"`
}

// StoppedBy reports whether any request was skipped or cancelled for a reason.
func (r *Record) StoppedBy(reason string) bool {
	return r.Summary.Skips[reason]+r.Summary.Cancels[reason] > 0
}

// Passed reports whether the run is valid and met its objectives, if it had any.
func (r *Record) Passed() bool { return r.Valid && (r.Objectives == nil || r.Objectives.Met) }

// Contract is everything that must be equal for two runs to be comparable.
type Contract struct {
	Question   string     `json:"question"`
	Workload   Workload   `json:"workload"`
	Deployment Deployment `json:"deployment"`
	Load       Load       `json:"load"`
	Output     Output     `json:"output"`
}

// Workload identifies the trace and what was taken from it.
type Workload struct {
	Hash      string    `json:"hash"`
	Records   int       `json:"records"`
	Dropped   int       `json:"dropped"`
	Modes     []string  `json:"modes"`
	APIs      []string  `json:"apis"`
	Selection Selection `json:"selection"`
}

// Selection lists every change to the trace; what was not asked for is left out.
type Selection struct {
	Models  []string `json:"models,omitempty"`
	APIs    []string `json:"apis,omitempty"`
	Classes []string `json:"classes,omitempty"`
	Sources []string `json:"sources,omitempty"`

	From   float64 `json:"from_s,omitempty"`
	To     float64 `json:"to_s,omitempty"`
	Peak   float64 `json:"peak_s,omitempty"`
	PeakBy string  `json:"peak_by,omitempty"`

	Sample   float64 `json:"sample,omitempty"`
	Replicas string  `json:"replicas,omitempty"`
	MaxGap   float64 `json:"max_gap_s,omitempty"`
	Limit    int     `json:"limit,omitempty"`
	Duration float64 `json:"duration_s,omitempty"`
	Loop     bool    `json:"loop,omitempty"`
	TooLong  string  `json:"too_long,omitempty"`

	ScaleLengths float64 `json:"scale_lengths,omitempty"`
}

// Deployment is the server under test, as far as it told.
type Deployment struct {
	Target        string   `json:"target"`
	Simulated     bool     `json:"simulated"`
	Engine        *string  `json:"engine"`
	Version       *string  `json:"version"`
	Models        []string `json:"models"`
	ContextLength *int     `json:"context_length"`
	BlockSize     *int     `json:"block_size"`

	CacheSettings map[string]string `json:"cache_settings"`
	Labels        map[string]string `json:"labels"` // the user's
	MissingLabels []string          `json:"missing_labels"`
}

// Arrival kinds.
const (
	ArrivalsRecorded = "recorded"
	ArrivalsRate     = "rate"
	ArrivalsRamp     = "ramp"
	ArrivalsAtOnce   = "all_at_once"
	ArrivalsClosed   = "closed_loop"
)

// Load is how the requests were sent.
type Load struct {
	Arrivals       string  `json:"arrivals"`
	Speed          float64 `json:"speed,omitempty"`
	Pacing         string  `json:"pacing,omitempty"`
	Rate           float64 `json:"rate,omitempty"`
	Burstiness     string  `json:"burstiness,omitempty"` // a number, or "inf"
	RampUpStrategy string  `json:"ramp_up_strategy,omitempty"`
	RampUpStart    float64 `json:"ramp_up_start_rps,omitempty"`
	RampUpEnd      float64 `json:"ramp_up_end_rps,omitempty"`
	Concurrency    int     `json:"concurrency,omitempty"`
	MaxConcurrency int     `json:"max_concurrency,omitempty"`
	MaxErrorRate   float64 `json:"max_error_rate,omitempty"`
	Users          float64 `json:"users"`

	Cache       string `json:"cache"`
	SessionMode string `json:"session_mode"`
	Salt        string `json:"salt"`
	Salting     string `json:"salting"`
	Reset       string `json:"reset,omitempty"`
	Primed      int    `json:"primed"`

	OutputLength string `json:"output_length"`
	History      string `json:"history"`
	Greedy       bool   `json:"greedy,omitempty"`
	Warmup       int    `json:"warmup"`
	Repeats      int    `json:"repeats"`
	Seed         uint64 `json:"seed"`
}

// Output says where the run was written and how to repeat it.
type Output struct {
	Dir     string    `json:"dir"`
	Started time.Time `json:"started"`
	Command string    `json:"command"`

	Attachments []string `json:"attachments,omitempty"`

	Shard  *Shard `json:"shard,omitempty"`  // if this is one
	Shards int    `json:"shards,omitempty"` // if it was merged from that many
}

// String describes the load in a few words.
func (l Load) String() string {
	var words []string
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(l.Arrivals == ArrivalsRecorded, "recorded timing at %.4gx", l.Speed)
	add(l.Pacing == "causal", "causal pacing")
	add(l.Arrivals == ArrivalsRate, "%.4g requests/s", l.Rate)
	add(l.Arrivals == ArrivalsRamp, "%s ramp from %.4g to %.4g requests/s", l.RampUpStrategy, l.RampUpStart, l.RampUpEnd)
	add(l.Burstiness != "" && l.Burstiness != "1", "burstiness %s", l.Burstiness)
	add(l.Arrivals == ArrivalsAtOnce, "all at once")
	add(l.Arrivals == ArrivalsClosed, "%d at a time", l.Concurrency)
	add(l.MaxConcurrency > 0, "at most %d open", l.MaxConcurrency)
	add(l.Users != 1, "%.4gx users", l.Users)
	add(l.Cache != "keep", "%s cache", l.Cache)
	add(l.Cache == "keep", "cache as found")
	add(l.SessionMode != "recorded", "%s sessions", l.SessionMode)
	add(l.OutputLength != "recorded", "%s reply lengths", l.OutputLength)
	return strings.Join(words, ", ")
}

// Scaled reports whether the run's "recorded" counts are a multiple of the trace's.
func (s Selection) Scaled() bool { return s.ScaleLengths != 0 && s.ScaleLengths != 1 }

// MaxGeneratorLag is the p99 lag, in milliseconds, above which a run measures
// the load generator and not the server.
const MaxGeneratorLag = 100

// GeneratorLagged reports whether the p99 lag is above MaxGeneratorLag. It excuses
// requests that are all due at once, which cannot all be on time.
func (r *Record) GeneratorLagged() bool {
	lag := r.Fidelity.Arrivals.GeneratorLag.P99
	return lag != nil && *lag > MaxGeneratorLag && r.Contract.Load.Arrivals != ArrivalsAtOnce
}

// GeneratorFellBehind reports whether the run measured the load generator.
func (r *Record) GeneratorFellBehind() bool {
	return r.GeneratorLagged() || r.StoppedBy(ReasonOverload)
}
