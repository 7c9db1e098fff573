package table

import "slices"

// Verdict is empty for a row without a target.
type Verdict string

// Verdicts.
const (
	Met    Verdict = "met"
	Missed Verdict = "missed"
	// Open means that a figure which could decide it is missing, or is only a bound.
	Open Verdict = "open"
)

// Target is a limit on our figure: in the row's unit, or as a multiple of the lowest among some peers'.
type Target struct {
	Limit   float64  `json:"limit"`
	AtLeast bool     `json:"at_least,omitempty"` // otherwise at most
	Of      []string `json:"of,omitempty"`

	Best    string   `json:"best,omitempty"`
	Ratio   *float64 `json:"ratio,omitempty"`
	Verdict Verdict  `json:"verdict"`
}

// Judge fills in the ratios and verdicts.
func (r *Row) Judge() {
	var verdicts []Verdict
	for i := range r.Targets {
		t := &r.Targets[i]
		t.Verdict = t.judge(r)
		verdicts = append(verdicts, t.Verdict)
	}
	order := []Verdict{Missed, Open, Met}
	if r.Either {
		slices.Reverse(order)
	}
	if i := slices.IndexFunc(order, func(v Verdict) bool { return slices.Contains(verdicts, v) }); i >= 0 {
		r.Verdict = order[i]
	}
}

func (t *Target) judge(r *Row) Verdict {
	var best *Figure
	allThere := true
	for _, program := range t.Of {
		if peer := r.Of(program); peer.Median == nil || *peer.Median <= 0 {
			allThere = false
		} else if best == nil || *peer.Median < *best.Median {
			best = peer
		}
	}
	if r.Ours.Median == nil || t.Of != nil && best == nil {
		return Open
	}
	value := *r.Ours.Median
	if best != nil {
		value /= *best.Median
		t.Best, t.Ratio = best.Program, &value
	}
	within := value <= t.Limit
	if t.AtLeast {
		within = value >= t.Limit
	}
	switch {
	case within && allThere && !r.Ours.Over:
		return Met
	case !within && (best == nil || !best.Over):
		return Missed
	default:
		return Open
	}
}
