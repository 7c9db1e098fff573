// Package compare judges one run against another, request by request.
package compare

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/replay/result"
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
}

// Result is what "tokentape compare --json" prints.
type Result struct {
	Verdict string `json:"verdict"`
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

	Pairs       int `json:"pairs"` // requests that completed on both sides
	NewFailures int `json:"new_failures"`
	NewSkips    int `json:"new_skips"`

	Confidence  float64      `json:"confidence"`
	BlockLength int          `json:"block_length"` // neighbouring requests resampled together
	Changes     []Change     `json:"changes"`
	ByClass     []Change     `json:"by_class"`
	BySource    []Change     `json:"by_source"`
	Replies     *Replies     `json:"replies"` // null unless both runs saved theirs
	Gates       []GateResult `json:"gates"`
	Notes       []string     `json:"notes"`

	baseCompleted int
	failed        Figure // of the first gate on a latency that failed
	latencyGate   bool
	straddles     bool // some gate's interval holds its limit
}

// Overview is one side's totals.
type Overview struct {
	Name              string              `json:"name"`
	Repeats           int                 `json:"repeats"`
	RequestThroughput *float64            `json:"request_throughput"`
	OutputThroughput  *float64            `json:"output_throughput"`
	CachedShare       *float64            `json:"cached_share"`
	Attribution       *result.Attribution `json:"attribution"`
	Scores            []result.Score      `json:"scores"`
}

// Compare pairs the two sides' requests and judges the new one.
func Compare(base, next *Side, o Options) (*Result, error) {
	if a, b := base.Record.Contract, next.Record.Contract; !a.Output.Started.IsZero() && a.Output.Started.Equal(b.Output.Started) && a.Load.Salt == b.Load.Salt {
		return nil, fmt.Errorf("%s and %s are the same run; name the one before the change and the one after", base.Name, next.Name)
	}
	r := &Result{
		Question: cmp.Or(o.Question, next.Record.Contract.Question), Confidence: confidence,
		Simulated: base.Record.Contract.Deployment.Simulated || next.Record.Contract.Deployment.Simulated,
		Base:      base.overview(), New: next.overview(), Notes: []string{},
	}
	r.Fidelity = evaluate.Both(base.faithfulness(), next.faithfulness(), "BASE", "NEW")
	pairs, shared := r.pairUp(base, next)
	r.findDifferences(base, next, o.Expected)
	r.measure(pairs, o.Gates)
	r.noteUntested(base, next)
	if err := cmp.Or(base.Rows.Err(), next.Rows.Err()); err != nil {
		return nil, err
	}
	if shared == 0 {
		return nil, errors.New("the two sides have no request in common; replay the same trace for both")
	}
	r.compareReplies(base, next)
	r.judge(o.Gates)
	if r.Base.Repeats == 1 || r.New.Repeats == 1 {
		r.notef("a side rests on one run, so the intervals leave out how much runs differ from each other; replay with --repeat 3")
	}
	return r, nil
}

func (r *Result) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}
