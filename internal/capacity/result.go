package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// A step's outcomes.
const (
	Passed = "pass"
	Failed = "fail"
	// Unmeasured means that the load generator, not the server, was the limit.
	Unmeasured = "generator"
)

// Result is capacity.json. Loads are in the unit of By: a multiple of the
// recording, requests a second, or open requests.
type Result struct {
	V  int    `json:"v"`
	By string `json:"by"`

	HighestPass *float64 `json:"highest_pass"`
	LowestFail  *float64 `json:"lowest_fail"`
	WhatFailed  []string `json:"what_failed"` // at the lowest fail
	Knee        *Knee    `json:"knee"`
	// PredictedLimit is the highest load that was predicted to pass, before any step.
	PredictedLimit *float64 `json:"predicted_limit"`

	Headroom float64  `json:"headroom"`
	Promise  *float64 `json:"promise"` // the highest pass, less the headroom
	Demand   *float64 `json:"demand"`
	// DemandGiven is set if the user named it, and it is not just the recorded load.
	DemandGiven bool `json:"demand_given"`
	// ReplicasNeeded is how many replicas serve the demand at the promised load.
	ReplicasNeeded *int `json:"replicas_needed"`

	// At the promised load.
	CostPerMillionTokens       *float64 `json:"cost_per_million_tokens"`
	CostPerMillionOutputTokens *float64 `json:"cost_per_million_output_tokens"`

	TooShort         bool     `json:"too_short"`
	GeneratorLimited bool     `json:"generator_limited"`
	Interrupted      bool     `json:"interrupted"`
	Warnings         []string `json:"warnings"`

	// Fidelity is the verdict on the step that the answer rests on.
	Fidelity evaluate.Faithfulness `json:"fidelity"`

	Objectives []string        `json:"objectives"`
	Contract   result.Contract `json:"contract"` // of the step that the answer rests on
	Baseline   *Step           `json:"baseline"` // one request at a time
	Steps      []Step          `json:"steps"`    // in the order run

	closed bool // no load within the bracket sends other sessions than its ends do
}

// Step is one load that was tried.
type Step struct {
	Load         float64  `json:"load"`
	Outcome      string   `json:"outcome"`
	WhatFailed   []string `json:"what_failed"`
	StoppedEarly bool     `json:"stopped_early"`
	Repeated     int      `json:"repeated"` // times, after an outage
	Dir          string   `json:"dir"`

	Completed            int      `json:"completed"`
	Duration             float64  `json:"duration_s"`
	RequestThroughput    *float64 `json:"request_throughput"`
	OutputThroughput     *float64 `json:"output_throughput"`
	TotalTokenThroughput *float64 `json:"total_token_throughput"`
	// Concurrency is the mean number of open requests.
	Concurrency *float64 `json:"concurrency"`
	Attainment  *float64 `json:"attainment"`

	TTFT result.Distribution `json:"ttft_ms"` // with the lag, as objectives are judged
	TPOT result.Distribution `json:"tpot_ms"`
	E2E  result.Distribution `json:"e2e_ms"` // likewise

	ByClass  map[string]result.Group `json:"by_class"`
	BySource map[string]result.Group `json:"by_source"`

	// Predicted is what the model said before the step, if there was one. All else is measured.
	Predicted *Predicted `json:"predicted"`

	record  *result.Record
	silence time.Duration // the longest, while requests were open
}

// Knee is the step with the most throughput for its latency. Beyond it, more
// load buys mainly waiting.
type Knee struct {
	Load        float64 `json:"load"`
	Concurrency float64 `json:"concurrency"`
}

func newStep(load float64, r *result.Record) Step {
	s := r.Summary
	step := Step{
		Load: load, Outcome: Passed, WhatFailed: []string{}, Dir: r.Contract.Output.Dir, record: r,
		StoppedEarly: r.StoppedBy(result.ReasonHopeless) || r.StoppedBy(result.ReasonErrorRate),
		Completed:    s.Completed, Duration: s.Duration, Attainment: r.Objectives.Attainment,
		RequestThroughput: s.RequestThroughput, OutputThroughput: s.OutputThroughput, TotalTokenThroughput: s.TotalTokenThroughput,
		ByClass: s.ByClass, BySource: s.BySource,
		TTFT: *metric.TTFT.Judged().In(&s), TPOT: *metric.TPOT.Judged().In(&s), E2E: *metric.E2E.Judged().In(&s),
	}
	if s.E2E.Mean != nil && s.RequestThroughput != nil {
		step.Concurrency = new(*s.RequestThroughput * *s.E2E.Mean / 1000) // Little's law
	}
	for _, v := range r.Objectives.Each {
		// The baseline, or a step that was cut short, may not have reached a rare class.
		if !v.Met && v.Covered > 0 {
			step.WhatFailed = append(step.WhatFailed, v.Objective)
		}
	}
	if s.QueueGrows {
		step.WhatFailed = append(step.WhatFailed, "the queue grew")
	}
	if r.StoppedBy(result.ReasonErrorRate) {
		step.WhatFailed = append(step.WhatFailed, "--max-error-rate")
	}
	if s.Cancels[result.ReasonDuration] > 0 {
		step.WhatFailed = append(step.WhatFailed, "requests outlasted --grace")
	}
	switch {
	case r.GeneratorFellBehind():
		step.Outcome = Unmeasured
	case len(step.WhatFailed) > 0:
		step.Outcome = Failed
		// They count as the worst latency, and are in none of the step's figures.
		if s.Failed > 0 {
			step.WhatFailed = append(step.WhatFailed, fmt.Sprintf("%s failed (%s)", words.Some(s.Failed, "request"), words.Tally(s.Errors)))
		}
	}
	return step
}

// mostlyMissed names an objective that most requests missed, if there is one. A
// percentile of the baseline's few requests proves nothing.
func (s Step) mostlyMissed() string {
	for _, v := range s.record.Objectives.Each {
		if !v.Met && v.Attainment != nil && *v.Attainment < 0.5 {
			return v.Objective
		}
	}
	return ""
}

// slack reports whether a step was nowhere near the limits.
func (s Step) slack() bool {
	if s.Outcome != Passed {
		return s.Attainment != nil && *s.Attainment < 0.5
	}
	return !slices.ContainsFunc(s.record.Objectives.Each, func(v result.Verdict) bool {
		if v.Value == nil {
			return false // the step reached no request of its class
		}
		if metric.ByName(v.Metric).HigherIsBetter {
			return *v.Value < 1.25*v.Limit
		}
		return *v.Value > 0.8*v.Limit
	})
}

// conclude draws the figures from the steps.
func (r *Result) conclude(o Options) {
	r.DemandGiven = o.Demand > 0
	var pass, fail *Step
	for i := range r.Steps {
		if s := &r.Steps[i]; s.Outcome == Failed && (fail == nil || s.Load < fail.Load) {
			fail = s
		}
	}
	for i := range r.Steps {
		switch s := &r.Steps[i]; {
		case s.Outcome != Passed:
		case fail != nil && s.Load > fail.Load:
			r.warnf("%g passed although %g failed, so the results are noisy; use a longer trace or --repeat", s.Load, fail.Load)
		case pass == nil || s.Load > pass.Load:
			pass = s
		}
	}
	if fail != nil {
		r.LowestFail, r.WhatFailed, r.Contract = &fail.Load, fail.WhatFailed, fail.record.Contract
	}
	if pass != nil {
		r.HighestPass, r.Contract = &pass.Load, pass.record.Contract
		r.plan(o, pass)
		r.checkLength(pass)
	}
	r.Fidelity = evaluate.FaithfulnessOf(cmp.Or(pass, fail, &r.Steps[0]).record)
	if decisive := cmp.Or(pass, fail); decisive != nil {
		for _, warning := range decisive.record.Warnings {
			r.warnf("%s", warning)
		}
	}
	r.findKnee()
	r.checkBracket(o)
}

func (r *Result) plan(o Options, pass *Step) {
	r.Promise = new(pass.Load * (1 - r.Headroom))
	if r.Demand != nil {
		// Under --replicas N:M, a load of 1x is what each of N replicas was given.
		recorded, replayed := o.replicas()
		share := replayed
		if o.By == ByUsers || o.By == BySpeed {
			share = recorded
		}
		demand, promise := *r.Demand, *r.Promise
		replicas := share * demand / promise
		const slack = 1e-9 // so that a rounding error asks for no replica more
		r.ReplicasNeeded = new(int(math.Ceil(replicas - slack)))
	}
	cost := func(tokensPerSecond *float64) *float64 {
		if o.CostPerHour == 0 || tokensPerSecond == nil {
			return nil
		}
		return evaluate.CostPerMillion(o.CostPerHour, *tokensPerSecond*(1-r.Headroom))
	}
	r.CostPerMillionTokens, r.CostPerMillionOutputTokens = cost(pass.TotalTokenThroughput), cost(pass.OutputThroughput)
}

func (r *Result) checkLength(pass *Step) {
	reason := evaluate.TooShort(&pass.record.Summary, pass.record.Objectives, pass.record.Contract.Load.Repeats)
	if r.TooShort = reason != ""; r.TooShort {
		bound := "--duration"
		if r.By == ByConcurrency {
			bound = "--limit" // a closed loop's passes must be counted to be primed
		}
		r.warnf("the trace is too short to tell (%s); capture more, or pass --loop and %s", reason, bound)
	}
}

func (r *Result) findKnee() {
	var best float64
	for _, s := range r.Steps {
		if s.StoppedEarly || s.Outcome == Unmeasured || s.Concurrency == nil {
			continue
		}
		if power := *s.RequestThroughput / *s.E2E.Mean; power > best {
			best, r.Knee = power, &Knee{s.Load, *s.Concurrency}
		}
	}
	// The best of the steps is a knee only if a higher load was tried and did worse.
	if r.Knee != nil && !slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Load > r.Knee.Load && s.Outcome != Unmeasured }) {
		r.Knee = nil
	}
}

func (r *Result) checkBracket(o Options) {
	for _, s := range r.Steps {
		above := r.HighestPass == nil || s.Load > *r.HighestPass
		if s.Outcome == Unmeasured && above && (r.LowestFail == nil || s.Load < *r.LowestFail) && !r.GeneratorLimited {
			r.GeneratorLimited = true
			advice := "give the generator cores of its own"
			if short := evaluate.Shortages(s.record); len(short) > 0 {
				advice = "the generator ran out of " + short[0].What + ": " + short[0].Advice
			}
			r.warnf("the load generator was the limit at %g, so the server may hold more; %s", s.Load, advice)
		}
	}
	switch {
	case r.Interrupted:
		r.warnf("the search ended early, so the bracket may be wider than it need be")
	case r.GeneratorLimited, r.HighestPass == nil:
	case r.LowestFail == nil:
		r.warnf("no step failed, so the capacity is higher than this; search on with --start %g", 2**r.HighestPass)
	case r.closed && *r.LowestFail > *r.HighestPass*(1+Tolerance):
		r.warnf("the trace has too few sessions for a finer answer; capture more, or search --by speed")
	case len(o.Steps) == 0 && *r.LowestFail > *r.HighestPass*(1+Tolerance) && (o.By != ByConcurrency || *r.LowestFail > *r.HighestPass+1):
		r.warnf("the steps ran out before the bracket closed; raise --max-steps, or pass --start %g", *r.HighestPass)
	}
	if b := r.Baseline; b != nil && r.HighestPass == nil && b.mostlyMissed() != "" {
		r.warnf("even one request at a time misses %s, so no load can meet the objectives", b.mostlyMissed())
	}
}

func (r *Result) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}
