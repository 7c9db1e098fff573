package capacity

import (
	"math"
	"strconv"
)

// Tolerance is how close the highest pass and the lowest fail must come.
const Tolerance = 0.10

// search chooses loads: it strides out until a pass and a fail enclose the
// answer, then halves the ratio between them.
type search struct {
	whole      bool    // loads are integers
	pass, fail float64 // zero until there is one
	stride     float64
	hint       float64 // is tried next, if it lies within the bracket
}

// record takes a step's result. Slack is set if it was far from the limits,
// on either side, so that a longer stride will not overshoot by much.
func (s *search) record(load float64, passed, slack bool) {
	if passed {
		s.pass = load
	} else {
		s.fail = load
	}
	if s.stride = 2; slack {
		s.stride = 4
	}
}

// next returns the load to try, or false if the search is over.
func (s *search) next() (float64, bool) {
	var load float64
	hint := s.rounded(s.hint)
	switch s.hint = 0; {
	case s.closed():
		return 0, false
	case hint > s.pass && (hint < s.fail || s.fail == 0):
		load = hint
	case s.fail == 0:
		load = s.pass * s.stride
	case s.pass == 0:
		load = s.fail / s.stride
	default:
		load = math.Sqrt(s.pass * s.fail)
	}
	load = s.rounded(load)
	return load, load != s.pass && load != s.fail
}

func (s *search) closed() bool { return s.fail > 0 && s.fail <= s.pass*(1+Tolerance) }

func (s *search) rounded(load float64) float64 {
	if s.whole && load > 0 {
		return max(1, math.Round(load))
	}
	return round(load)
}

// round keeps three significant digits, so that a printed load is the one that was run.
func round(load float64) float64 {
	load, _ = strconv.ParseFloat(strconv.FormatFloat(load, 'g', 3, 64), 64)
	return load
}
