// Package compare judges runs and captured traces against a base: request by
// request where they share their requests, and as two samples where they do not.
package compare

import (
	"cmp"
	"fmt"

	"github.com/tokentape/tokentape/internal/evaluate"
)

// Verdicts.
const (
	Pass         = "pass"
	Fail         = "fail"
	Inconclusive = "inconclusive"
)

// Options are the user's choices.
type Options struct {
	Gates    []Gate
	Expected []string // the differences that are being tested
	Question string   // by default the new run's
	// Objectives judge every side. By default they are the runs' own, if those agree.
	Objectives []evaluate.Objective
	// CostPerHour is one price, or one for each side. By default it is each run's label.
	CostPerHour []float64
}

// Result is one side against the base.
type Result struct {
	// Verdict is also set if the user gave no gate, since new failures and skips are always checked.
	Verdict  string `json:"verdict"`
	Gated    bool   `json:"gated"`
	Headline string `json:"headline"`
	// Exploratory is set if the two sides differ in a way that was not declared,
	// or one is invalid. Such a result passes no gate.
	Exploratory bool         `json:"exploratory"`
	Differences []Difference `json:"differences"`
	Question    string       `json:"question"`
	Simulated   bool         `json:"simulated"`
	// BatchingUntested is set if the new side's requests hardly ever overlapped.
	BatchingUntested bool `json:"batching_untested"`
	// Fidelity is the verdict on the runs. A recording is faithful to itself.
	Fidelity evaluate.Faithfulness `json:"fidelity"`

	Base Overview `json:"base"`
	New  Overview `json:"new"`

	// Paired is false for sides with different requests. They have no pairs, and the two counts are null.
	Paired      bool `json:"paired"`
	Pairs       int  `json:"pairs"` // requests that completed on both sides
	NewFailures *int `json:"new_failures"`
	NewSkips    *int `json:"new_skips"`

	Confidence  float64      `json:"confidence"`
	BlockLength int          `json:"block_length"` // neighbouring requests resampled together
	Changes     []Change     `json:"changes"`
	ByClass     []Change     `json:"by_class"`
	BySource    []Change     `json:"by_source"`
	Replies     *Replies     `json:"replies"` // null unless both runs saved theirs
	Gates       []GateResult `json:"gates"`
	Notes       []string     `json:"notes"`

	tally       pairTally
	failed      Figure // of the first gate on a latency that failed
	latencyGate bool
	straddles   bool // some gate's interval holds its limit
}

// Compare judges one side against the base.
func Compare(base, next *Side, o Options) (*Result, error) {
	set, err := All([]*Side{base, next}, o)
	if err != nil {
		return nil, err
	}
	return set.Result, nil
}

// fill takes a result that has its overviews.
func (r *Result) fill(base, next *Side, o Options) error {
	r.Question, r.Confidence = cmp.Or(o.Question, next.Record.Contract.Question), confidence
	r.Simulated = base.Record.Contract.Deployment.Simulated || next.Record.Contract.Deployment.Simulated
	r.Fidelity = evaluate.Both(base.faithfulness(), next.faithfulness(), "BASE", "NEW")
	r.findDifferences(base, next, o.Expected)

	pairs, tally := pairUp(base, next)
	if r.Paired = r.pairable(base, next, tally.shared); r.Paired {
		r.Pairs, r.tally, r.NewFailures, r.NewSkips = len(pairs.pairs), tally, new(roundedUp(tally.newFailures)), new(roundedUp(tally.newSkips))
		r.measure(o.Gates, pairs)
		r.compareReplies(base, next)
	} else {
		r.noteUnpaired(tally.shared)
		r.measure(o.Gates, alone(base), alone(next))
	}
	r.noteUntested(base, next)
	if err := cmp.Or(base.Rows.Err(), next.Rows.Err()); err != nil {
		return err
	}
	r.judge(o.Gates)
	r.noteNoise(base.recorded || next.recorded)
	r.Headline = r.headline()
	return nil
}

func (r *Result) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}
