package compare

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/evaluate"
)

// Limits on what one comparison takes.
const (
	maxSides      = 16 // more cannot be told apart in a chart
	maxObjectives = 64
	maxPrice      = 1e9
)

// Set is what "tokentape compare --json" prints. Its own keys are there for any
// number of sides, and with two, those of the only comparison are beside them.
type Set struct {
	Verdict  string `json:"verdict"` // the gravest of the comparisons'
	Headline string `json:"headline"`
	*Result
	Base        Overview              `json:"base"`
	Fidelity    evaluate.Faithfulness `json:"fidelity"`
	Comparisons []*Result             `json:"comparisons"`

	sides []*Side
}

// Check says what is wrong with the options for so many sides, before any is read.
func (o Options) Check(sides int) error {
	switch prices := len(o.CostPerHour); {
	case sides < 2:
		return errors.New("name two runs or more, like 'tokentape compare runs/before runs/after'")
	case sides > maxSides:
		return fmt.Errorf("name at most %d sides, not %d", maxSides, sides)
	case len(o.Objectives) > maxObjectives:
		return fmt.Errorf("give --slo at most %d times", maxObjectives)
	case prices > 1 && prices != sides:
		return fmt.Errorf("--cost-per-hour has %d prices for %d sides; give one for all, or one for each, BASE's first", prices, sides)
	case slices.ContainsFunc(o.CostPerHour, func(price float64) bool { return !isPrice(price) }):
		return fmt.Errorf("--cost-per-hour takes prices above zero and up to %g", maxPrice)
	}
	return nil
}

// All judges each of the other sides against the first. Their rows stay open for HTML.
func All(sides []*Side, o Options) (*Set, error) {
	if err := o.Check(len(sides)); err != nil {
		return nil, err
	}
	for i, side := range sides {
		for _, earlier := range sides[:i] {
			if err := distinct(earlier, side); err != nil {
				return nil, err
			}
		}
	}
	views, notes := overviews(sides, o)
	s := &Set{Verdict: Pass, Base: views[0], sides: sides}
	for i, next := range sides[1:] {
		r := &Result{Base: s.Base, New: views[i+1], Notes: slices.Clone(notes)}
		if err := r.fill(sides[0], next, o); err != nil {
			return nil, err
		}
		s.Verdict, s.Comparisons = graver(s.Verdict, r.Verdict), append(s.Comparisons, r)
	}
	if len(s.Comparisons) == 1 {
		s.Result = s.Comparisons[0]
		s.Headline, s.Fidelity = s.Result.Headline, s.Result.Fidelity
	} else {
		s.Headline, s.Fidelity = s.overall()+s.whoMeets()+s.exploratory(), faithfulnessOfAll(sides)
	}
	return s, nil
}

func faithfulnessOfAll(sides []*Side) evaluate.Faithfulness {
	// A reason names its side, unless all have it.
	gathered := func(of func(evaluate.Faithfulness) []string) []string {
		reasons := []string{}
		for i, side := range sides {
			for _, reason := range of(side.faithfulness()) {
				if slices.ContainsFunc(sides, func(other *Side) bool { return !slices.Contains(of(other.faithfulness()), reason) }) {
					reasons = append(reasons, "in "+side.Name+", "+reason)
				} else if i == 0 {
					reasons = append(reasons, reason)
				}
			}
		}
		return reasons
	}
	all := evaluate.Faithfulness{UnknownReasons: []string{}}
	all.UnfaithfulReasons = gathered(func(f evaluate.Faithfulness) []string { return f.UnfaithfulReasons })
	switch {
	case len(all.UnfaithfulReasons) > 0:
		all.Faithful = new(false)
	case slices.ContainsFunc(sides, func(s *Side) bool { return s.faithfulness().Faithful == nil }):
		all.UnknownReasons = gathered(func(f evaluate.Faithfulness) []string { return f.UnknownReasons })
	default:
		all.Faithful = new(true)
	}
	return all
}

func (s *Set) overviews() []Overview {
	views := []Overview{s.Base}
	for _, r := range s.Comparisons {
		views = append(views, r.New)
	}
	return views
}

// names are the sides' without the folder that all are in. Two sides go by their roles.
func (s *Set) names() (names []string) {
	if len(s.sides) == 2 {
		return []string{"base", "new"}
	}
	first, folder := s.sides[0].Name, 0
	for i := range len(first) {
		if slices.ContainsFunc(s.sides, func(side *Side) bool { return len(side.Name) <= i+1 || side.Name[i] != first[i] }) {
			break
		}
		if first[i] == '/' {
			folder = i + 1
		}
	}
	for _, side := range s.sides {
		names = append(names, side.Name[folder:])
	}
	return names
}
