package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

const howToGate = "add one like --fail-on 'ttft.p95>10%'"

// headline is the verdict if there is a gate, then what changed, and then what limits that.
func (r *Result) headline() string {
	return strings.Join(append([]string{r.lead()}, r.details()...), " ")
}

func (r *Result) lead() string {
	return strings.Join(said(r.ruling(), r.overhead(), r.losses(), r.Replies.finding(), r.tradeOff()), " ")
}

func (r *Result) details() []string {
	return said(slices.Concat([]string{r.goodput(), r.cost()}, r.scoreChanges(), r.caveats(), []string{strings.TrimSpace(r.Fidelity.Caveat())})...)
}

func said(sentences ...string) []string {
	return slices.DeleteFunc(sentences, func(s string) bool { return s == "" })
}

func (r *Result) undeclared() string {
	var names []string
	for _, d := range r.Differences {
		if !d.Expected {
			names = append(names, d.Name)
		}
	}
	return strings.Join(names, ", ")
}

func (r *Result) ruling() string {
	switch {
	case !r.Gated:
		return ""
	case r.Exploratory:
		return document.Sentence(fmt.Sprintf("%s (exploratory: %s)", r.Verdict, r.undeclared()))
	case r.Verdict == Pass && !r.latencyGate:
		return "Pass, but no latency gate was set: " + howToGate + "."
	}
	return document.Sentence(r.Verdict)
}

func (r *Result) overhead() string {
	c, found := r.find(Figure{Metric: metric.TTFT.Name, Statistic: "p50"})
	if !found || r.Question != result.QuestionOverhead {
		return ""
	}
	var interval string
	if c.DifferenceLow != nil {
		interval = fmt.Sprintf(" (%s to %s)", words.Millis(c.DifferenceLow), words.Millis(c.DifferenceHigh))
	}
	return fmt.Sprintf("The new path adds %s to median TTFT%s.", words.Millis(&c.Difference), interval)
}

// losses come before latencies, which leave the lost requests out.
func (r *Result) losses() string {
	if r.Paired {
		if r.tally.newFailures+r.tally.newSkips == 0 {
			return ""
		}
		return fmt.Sprintf("Of the requests that had completed, %s and %s.",
			lost(r.tally.newFailures, "now fails", "now fail"), lost(r.tally.newSkips, "is skipped", "are skipped"))
	}
	var sentences []string
	for _, count := range [][2]string{{gateErrors, "failed"}, {gateSkips, "skipped"}} {
		if before, after, low, high := r.undone(count[0]); low > 0 || high < 0 {
			sentences = append(sentences, fmt.Sprintf("The share of %s requests %s from %s to %s.", count[1], moved(after-before), words.Percent(&before), words.Percent(&after)))
		}
	}
	return strings.Join(sentences, " ")
}

// lost writes a number of requests, which repeats can make a fraction, and what became of them.
func lost(requests float64, one, several string) string {
	switch whole := roundedUp(requests); {
	case float64(whole)-requests > roundingError:
		return words.Number(&requests) + " " + several + " in an average repeat"
	case whole == 1:
		return "1 " + one
	default:
		return words.Count(whole) + " " + several
	}
}

func (r *Result) tradeOff() string {
	gains, losses := r.leading(false), r.leading(true)
	var text string
	switch {
	case len(gains) > 0 && len(losses) > 0 && r.failed.Statistic != "":
		text = phrase(losses) + ", and " + phrase(gains)
	case len(gains) > 0 && len(losses) > 0:
		text = phrase(gains) + ", and " + phrase(losses)
	case len(gains) > 0:
		text = phrase(gains) + ", and no latency is clearly worse"
	case len(losses) > 0:
		text = phrase(losses) + ", and no latency is clearly better"
	case !slices.ContainsFunc(r.Changes, func(c Change) bool { return c.DifferenceLow != nil }):
		text = "too few requests completed to tell whether latency changed"
	case r.overhead() != "":
		return ""
	case min(r.Base.Repeats, r.New.Repeats) == 1 && r.Base.Kind == r.New.Kind:
		text = "no latency changed by more than one " + r.Base.Kind + " a side can tell from noise"
	default:
		text = "no latency clearly changed"
	}
	return document.Sentence(text)
}

// leading picks up to two changes in one direction: what failed a gate, and then the clear
// ones that people quote. A group's is named only if no figure of all requests moved that way.
func (r *Result) leading(worse bool) (picked []Change) {
	rank := func(c Change) []int {
		place := func(first bool) int {
			if first {
				return 0
			}
			return 1
		}
		statistic := slices.Index([]string{"p99", "mean", "p50", "p95"}, c.Statistic)
		return []int{place(c.Figure == r.failed), place(c.ofAll()), place(c.entry().Main), slices.Index(metric.All, c.entry()), -statistic}
	}
	candidates := slices.DeleteFunc(r.allChanges(), func(c Change) bool {
		estimate, _, _ := c.Worse(true)
		// Tokens a second only mirror TPOT.
		return (*estimate > 0) != worse || c.Figure != r.failed && (!c.Clear || c.higherIsBetter())
	})
	slices.SortStableFunc(candidates, func(a, b Change) int { return slices.Compare(rank(a), rank(b)) })
	for _, c := range candidates {
		if len(picked) == 0 || len(picked) == 1 && c.ofAll() && c.entry().Main && c.Metric != picked[0].Metric {
			picked = append(picked, c)
		}
	}
	return picked
}

// phrase is "TTFT p95 fell by 44% and TPOT p95 by 20%".
func phrase(changes []Change) string {
	var parts []string
	for i, c := range changes {
		verb, amount := " "+moved(c.Difference), c.entry().Unit.Write(new(math.Abs(c.Difference)))
		if i > 0 && moved(changes[0].Difference) == moved(c.Difference) {
			verb = ""
		}
		if c.Change != nil {
			amount = roughly(*c.Change)
		}
		parts = append(parts, c.String()+verb+" by "+amount)
	}
	return strings.Join(parts, " and ")
}

func moved(difference float64) string {
	if difference < 0 {
		return "fell"
	}
	return "rose"
}

// roughly writes the size of a change, with a decimal only where rounding would mislead.
func roughly(share float64) string {
	if percent := 100 * math.Abs(share); percent < 10 || share < -0.99 {
		return fmt.Sprintf("%.1f%%", percent)
	}
	return words.Count(int(math.Round(100*math.Abs(share)))) + "%"
}

// goodput gives both figures and calls neither a change, since they have no interval.
func (r *Result) goodput() string {
	a, b := r.Base.Objectives, r.New.Objectives
	if a == nil || b == nil || a.Goodput == nil || b.Goodput == nil {
		return ""
	}
	standing := map[[2]bool]string{
		{true, true}: "both meet the objectives", {false, false}: "neither meets the objectives",
		{true, false}: "only the base meets the objectives", {false, true}: "only the new side meets the objectives",
	}[[2]bool{a.Met, b.Met}]
	if slices.ContainsFunc(slices.Concat(a.Each, b.Each), func(v result.Verdict) bool { return v.Covered == 0 }) {
		standing = "an objective covers no request of a side"
	}
	return fmt.Sprintf("Goodput is %s requests/s against the base's %s, and %s.", words.Number(b.Goodput), words.Number(a.Goodput), standing)
}

func (r *Result) cost() string {
	a, b := r.Base.CostPerMillionTokens, r.New.CostPerMillionTokens
	if change := relative(a, b); change == nil || math.Abs(*change) <= paceMargin {
		return ""
	}
	return fmt.Sprintf("At this load a million tokens cost %s against the base's %s.", words.Number(b), words.Number(a))
}

// scoreChanges names the scores that moved by over two standard errors of their difference.
func (r *Result) scoreChanges() (sentences []string) {
	for _, a := range r.Base.Scores {
		b := r.New.score(a.Name())
		if b != nil && a.StandardError != nil && b.StandardError != nil && math.Abs(b.Value-a.Value) > 2*math.Hypot(*a.StandardError, *b.StandardError) {
			sentences = append(sentences, fmt.Sprintf("The score %s %s from %.4g to %.4g.", a.Name(), moved(b.Value-a.Value), a.Value, b.Value))
		}
	}
	return sentences[:min(len(sentences), 2)]
}

func (v Overview) score(name string) *result.Score {
	if i := slices.IndexFunc(v.Scores, func(s result.Score) bool { return s.Name() == name }); i >= 0 {
		return &v.Scores[i]
	}
	return nil
}

func (r *Result) caveats() (sentences []string) {
	add := func(holds bool, sentence string) {
		if holds {
			sentences = append(sentences, sentence)
		}
	}
	const unpaired = "The sides had different requests, so they are compared unpaired"
	shifts := r.trafficShifts()
	add(!r.Paired && len(shifts) == 0, unpaired+".")
	add(!r.Paired && len(shifts) > 0, unpaired+", and the traffic itself can explain a change: the new side has "+words.List(shifts)+".")
	add(r.Exploratory && !r.Gated, "The sides differ in what was not declared (exploratory: "+r.undeclared()+").")
	failed, found := r.find(r.failed)
	add(found && !failed.Clear && !r.repeated(), "Equal deployments can differ by that much from run to run; confirm it with replay --repeat 3.")
	add(r.Verdict == Inconclusive && r.straddles, document.Sentence(narrowing))
	add(r.BatchingUntested, "Requests were sent one at a time, so batching went untested.")
	add(r.Simulated, "The figures are simulated.")
	return sentences
}
