package evaluate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/replay/result"
)

// Faithfulness is a run's verdict, as an answer that is built on the run repeats it.
type Faithfulness struct {
	Faithful          *bool    `json:"faithful"`
	UnfaithfulReasons []string `json:"unfaithful_reasons"`
	UnknownReasons    []string `json:"unknown_reasons"`
}

// FaithfulnessOf returns a run's verdict.
func FaithfulnessOf(r *result.Record) Faithfulness {
	f := &r.Fidelity
	return Faithfulness{f.Faithful, union([]string{}, f.UnfaithfulReasons), union([]string{}, f.UnknownReasons)}
}

// Both is the verdict of an answer that rests on two runs. A reason that only one has is given its name.
func Both(a, b Faithfulness, aName, bName string) Faithfulness {
	named := func(ofA, ofB []string) []string {
		reasons := []string{}
		for _, reason := range union(union(nil, ofA), ofB) {
			switch {
			case !slices.Contains(ofB, reason):
				reason = "in " + aName + ", " + reason
			case !slices.Contains(ofA, reason):
				reason = "in " + bName + ", " + reason
			}
			reasons = append(reasons, reason)
		}
		return reasons
	}
	both := Faithfulness{UnfaithfulReasons: named(a.UnfaithfulReasons, b.UnfaithfulReasons), UnknownReasons: []string{}}
	switch {
	case len(both.UnfaithfulReasons) > 0:
		both.Faithful = new(false)
	case a.Faithful != nil && b.Faithful != nil:
		both.Faithful = new(true)
	default:
		both.UnknownReasons = named(a.UnknownReasons, b.UnknownReasons)
	}
	return both
}

// Caveat is the sentence, with a space before it, that follows an answer which rests
// on an unfaithful replay. It is empty for any other.
func (f Faithfulness) Caveat() string {
	if len(f.UnfaithfulReasons) == 0 {
		return ""
	}
	return " The replay is unfaithful to the recording: " + strings.Join(f.UnfaithfulReasons, "; and ") + "."
}

// Summary is the verdict in a word, with the reason if it is unknown. It is empty if there is no verdict.
func (f Faithfulness) Summary() string {
	switch {
	case f.Faithful != nil && *f.Faithful:
		return "yes"
	case f.Faithful != nil:
		return "no"
	case len(f.UnknownReasons) > 0:
		return "unknown: " + strings.Join(f.UnknownReasons, "; and ")
	}
	return ""
}

// Objection says why a replay does not count as faithful, and is empty if it does.
func (f Faithfulness) Objection() string {
	switch {
	case f.Faithful == nil:
		return "the replay is not known to be faithful: " + cmp.Or(strings.Join(f.UnknownReasons, "; and "), "it was not judged when it ran")
	case !*f.Faithful:
		return "the replay is unfaithful: " + strings.Join(f.UnfaithfulReasons, "; and ")
	}
	return ""
}
