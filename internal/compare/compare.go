// Package compare judges one run against another, request by request.
package compare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/run"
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

	Base Overview `json:"base"`
	New  Overview `json:"new"`

	Pairs       int `json:"pairs"` // requests that completed on both sides
	NewFailures int `json:"new_failures"`
	NewSkips    int `json:"new_skips"`

	Confidence  float64      `json:"confidence"`
	BlockLength int          `json:"block_length"` // neighbouring requests resampled together
	Changes     []Change     `json:"changes"`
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
	Name              string           `json:"name"`
	Repeats           int              `json:"repeats"`
	RequestThroughput *float64         `json:"request_throughput"`
	OutputThroughput  *float64         `json:"output_throughput"`
	CachedShare       *float64         `json:"cached_share"`
	Attribution       *run.Attribution `json:"attribution"`
	Scores            []run.Score      `json:"scores"`
}

// key identifies a request in both runs.
type key struct {
	id         uuid.UUID
	copy, pass int
}

func keyOf(r *run.Row) key { return key{r.ID, r.Copy, r.Pass} }

// pair is one request's completed rows, over all repeats.
type pair struct {
	base, next []*run.Row
	marker     string // on the base side, so that lost hits show as slower warm requests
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
	pairs, shared := r.pairUp(base, next)
	if shared == 0 {
		return nil, errors.New("the two sides have no request in common; replay the same trace for both")
	}
	r.findDifferences(base, next, o.Expected)
	r.measure(pairs, o.Gates)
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

// pairUp returns the pairs in order of time, and how many requests both sides scheduled.
func (r *Result) pairUp(base, next *Side) (pairs []pair, shared int) {
	baseRows, order := group(base.Rows)
	nextRows, _ := group(next.Rows)
	has := func(rows []*run.Row, results ...string) bool {
		return slices.ContainsFunc(rows, func(row *run.Row) bool { return slices.Contains(results, outcome(row)) })
	}
	for _, k := range order {
		before, after := baseRows[k], nextRows[k]
		if len(after) == 0 {
			continue
		}
		if shared++; has(before, run.Completed) {
			r.baseCompleted++
			if has(after, run.Failed) && !has(before, run.Failed) {
				r.NewFailures++
			}
			if has(after, run.Skipped) && !has(before, run.Skipped) {
				r.NewSkips++
			}
		}
		if p := (pair{base: completed(before), next: completed(after)}); len(p.base) > 0 && len(p.next) > 0 {
			p.marker = base.Record.Summary.Marker(p.base[0])
			pairs = append(pairs, p)
		}
	}
	r.Pairs = len(pairs)
	return pairs, shared
}

// outcome counts a request that the run itself abandoned as failed.
func outcome(r *run.Row) string {
	if r.Result == run.Cancelled && r.Error != run.ReasonAsRecorded {
		return run.Failed
	}
	return r.Result
}

func group(rows []*run.Row) (map[key][]*run.Row, []key) {
	rows = slices.Clone(rows)
	slices.SortStableFunc(rows, func(a, b *run.Row) int {
		return cmp.Or(cmp.Compare(a.Repeat, b.Repeat), cmp.Compare(a.Scheduled, b.Scheduled))
	})
	groups := map[key][]*run.Row{}
	var order []key
	for _, r := range rows {
		k := keyOf(r)
		if groups[k] == nil {
			order = append(order, k)
		}
		groups[k] = append(groups[k], r)
	}
	return groups, order
}

func completed(rows []*run.Row) []*run.Row {
	return slices.DeleteFunc(slices.Clone(rows), func(r *run.Row) bool { return r.Result != run.Completed })
}
