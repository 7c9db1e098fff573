package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
)

// overall heads the comparisons of several sides, each of which has its own headline.
func (s *Set) overall() string {
	names := s.names()
	those := func(test func(*Result) bool) (found []string) {
		for i, r := range s.Comparisons {
			if test(r) {
				found = append(found, names[i+1])
			}
		}
		return found
	}
	var parts []string
	say := func(sides []string, what string) {
		if len(sides) > 0 {
			verb := " is "
			if len(sides) > 1 {
				verb = " are "
			}
			parts = append(parts, words.List(sides)+verb+what)
		}
	}
	if s.Comparisons[0].Gated {
		say(those(func(r *Result) bool { return r.Verdict == Fail }), "beyond a gate's limit")
		say(those(func(r *Result) bool { return r.Verdict == Inconclusive }), Inconclusive)
		say(those(func(r *Result) bool { return r.Verdict == Pass }), "within every gate")
		return fmt.Sprintf("%s With %s as the base, %s.", document.Sentence(s.Verdict), names[0], strings.Join(parts, "; "))
	}
	for _, standing := range []string{losing, faster, mixed, slower, alike} {
		say(those(func(r *Result) bool { return r.standing() == standing }), standing)
	}
	return fmt.Sprintf("With %s as the base, %s.", names[0], strings.Join(parts, "; "))
}

// How a side stands against the base.
const (
	losing = "losing requests"
	faster = "faster"
	mixed  = "faster in one way and slower in another"
	slower = "slower"
	alike  = "not clearly different in latency"
)

// standing is for a result without a gate, which only lost requests can fail.
func (r *Result) standing() string {
	switch gains, losses := len(r.leading(false)) > 0, len(r.leading(true)) > 0; {
	case r.Verdict == Fail:
		return losing
	case gains && losses:
		return mixed
	case gains:
		return faster
	case losses:
		return slower
	}
	return alike
}

// whoMeets is a sentence with a space before it, or empty if there are no objectives.
func (s *Set) whoMeets() string {
	if s.Base.Objectives == nil {
		return ""
	}
	names := s.names()
	var meeting []string
	for i, v := range s.overviews() {
		if v.Objectives.Met {
			meeting = append(meeting, names[i])
		}
	}
	switch len(meeting) {
	case 0:
		return " No side meets the objectives."
	case len(names):
		return " Every side meets the objectives."
	}
	return " The objectives are met only by " + words.List(meeting) + "."
}

// exploratory is likewise, and says why the exit code is not zero where no gate does.
func (s *Set) exploratory() string {
	if slices.ContainsFunc(s.Comparisons, func(r *Result) bool { return r.Exploratory }) {
		return " Some sides differ in what was not declared, so this is exploratory."
	}
	return ""
}
