package predict

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// Text writes a result for a terminal.
func Text(w io.Writer, r *Result) error {
	blocks := slices.Concat([]document.Block{{Facts: r.basis()}}, r.tables(), []document.Block{
		document.Labelled("extrapolated", r.extrapolated()), document.Labelled("not measured", r.unpinned()),
		document.Labelled("warning", r.cautions()), {List: r.conclusions()},
	})
	if r.Answer == nil || r.Answer.Scenario != nil {
		blocks = append(blocks, document.Block{List: []string{"To confirm it, " + r.against() + ": " + r.chief().Command}})
	}
	return document.Text(w, blocks...)
}

// Page is a result as a document.
func Page(r *Result) *document.Document {
	conclusions := r.conclusions()
	d := &document.Document{Title: "tokentape predict: predicted, not measured", Tone: document.Neutral, Verdict: conclusions[0], Reasons: conclusions[1:]}
	if r.Profile != nil && !r.judges() || len(r.LeftOut) > 0 {
		d.Tone = document.Unsure
	}
	if a := r.Answer; a != nil && a.Replicas == nil && r.judges() {
		d.Tone = document.Bad
	}
	d.Figures = r.headline()
	results := r.tables()
	if charts := r.curves.latencyCharts(); len(charts) > 0 {
		results = append(results, document.Block{Heading: "Predicted latency against load, on " + fleetOf(r.curves.around), Charts: charts})
	}
	if charts := r.curves.sizeCharts(); len(charts) > 0 {
		results = append(results, document.Block{Heading: "Predicted hits against cache size", Charts: charts, Note: "Each request is served at once here, with no CPU tier."})
	}
	doubts := slices.Concat(document.Labelled("Extrapolated", r.extrapolated()).List, document.Labelled("Not measured", r.Unpinned).List)
	for _, caution := range r.cautions() {
		doubts = append(doubts, document.Sentence(caution))
	}
	d.Sections = []document.Section{
		{Title: "Predicted results", Blocks: results},
		{Title: "What the prediction rests on", Blocks: []document.Block{{Facts: r.basis()}, {List: doubts}}},
		{Title: "Confirm it", Blocks: []document.Block{{Code: r.chief().Command, Note: "Run it " + r.against() + "."}}},
	}
	return d
}

// headline has the answer's latencies, or else the lowest and highest of the scenarios. It leaves out what the fit is poor in.
func (r *Result) headline() (figures document.Facts) {
	if r.Profile == nil || r.Profile.Poor {
		return nil
	}
	scenarios := r.Scenarios
	if r.Answer != nil && r.Answer.Scenario != nil {
		scenarios = []*Scenario{r.Answer.Scenario}
	}
	for _, m := range ranged {
		var lows, highs []float64
		for _, s := range scenarios {
			if span := s.Range[figure(m, "p95")]; span != nil {
				lows, highs = append(lows, span[0]), append(highs, span[1])
			}
		}
		switch label := "Predicted " + m.Noun() + " p95"; {
		case len(lows) == 0, m == metric.TPOT && r.Profile.Error.PoorPace():
		case len(scenarios) == 1:
			figures.Add(label, "%s", Ranged(scenarios[0].Latency(m, "p95")))
		default:
			figures.Add(label+", all ranges", "%s to %s", words.Millis(new(slices.Min(lows))), words.Millis(new(slices.Max(highs))))
		}
	}
	return figures
}

func (r *Result) chief() *Scenario {
	if r.Answer != nil && r.Answer.Scenario != nil {
		return r.Answer.Scenario
	}
	return r.Scenarios[0]
}

// against names the deployment that the chief scenario's command is for.
func (r *Result) against() string {
	return "against " + strings.Join(append([]string{fleetOf(r.chief())}, r.differing(r.chief(), serverTraits)...), ", ")
}

// shown are the scenarios that were asked for, and then the answer's.
func (r *Result) shown() []*Scenario {
	if chief := r.chief(); chief != r.Scenarios[0] {
		return append(slices.Clone(r.Scenarios), chief)
	}
	return r.Scenarios
}

func (r *Result) conclusions() (lines []string) {
	first := r.Scenarios[0]
	switch {
	case r.Answer != nil:
		lines = append(lines, r.Answer.Sentence)
	case r.Profile != nil && r.Profile.Poor:
		lines = append(lines, "The fit is poor, so no predicted latency here can be relied on.")
	case len(r.Scenarios) > 1:
		lines = append(lines, r.spreadSentence())
	case first.Summary != nil && first.Summary.Completed > 0:
		m := metric.TTFT
		if first.Summary.TTFT.Count == 0 {
			m = metric.E2E
		}
		lines = append(lines, fmt.Sprintf("Predicted: %s p95 of %s, with %s of prompt tokens cached.", m.Noun(), Ranged(first.Latency(m, "p95")), words.Percent(first.CachedShare)))
	default:
		lines = append(lines, fmt.Sprintf("Predicted: %s of prompt tokens are cached.", words.Percent(first.CachedShare)))
	}
	if e := r.Enough; e != nil {
		lines = append(lines, fmt.Sprintf("Predicted: at %s on %s, more than about %s tokens of cache each buys little: that hits %s, and no limit %s.",
			loadOf(first), fleetOf(first), words.Count(e.CacheTokens), words.Percent(&e.CachedShare), words.Percent(&e.Unlimited)))
	}
	return lines
}

// loadOf follows "at".
func loadOf(s *Scenario) string {
	load := s.traffic.Contract.Load
	switch {
	case load.Arrivals != result.ArrivalsRecorded:
		return "this load"
	case s.Speed != 1:
		return factor(s.Users) + " users and " + factor(s.Speed) + " speed"
	}
	return factor(s.Users) + " users"
}

func (r *Result) spreadSentence() string {
	byShare := func(a, b *Scenario) int {
		return cmp.Compare(*cmp.Or(a.CachedShare, new(0.0)), *cmp.Or(b.CachedShare, new(0.0)))
	}
	least, most := slices.MinFunc(r.Scenarios, byShare), slices.MaxFunc(r.Scenarios, byShare)
	hits := fmt.Sprintf("%s to %s of prompt tokens are cached", words.Percent(least.CachedShare), words.Percent(most.CachedShare))
	if words.Percent(least.CachedShare) == words.Percent(most.CachedShare) {
		hits = words.Percent(most.CachedShare) + " of prompt tokens are cached"
	}
	growing := 0
	for _, s := range r.Scenarios {
		if s.Summary != nil && s.Summary.QueueGrows {
			growing++
		}
	}
	if growing > 0 {
		hits += fmt.Sprintf(", and the queue keeps growing in %d of them", growing)
	}
	return fmt.Sprintf("Predicted: in %d scenarios %s.", len(r.Scenarios), hits)
}

func (r *Result) answerSentence() string {
	a := r.Answer
	demand := fmt.Sprintf("%g times the recorded traffic", a.Demand)
	if a.Demand == 1 {
		demand = "the recorded traffic"
	}
	contract := &r.Scenarios[0].traffic.Contract
	demand += evaluate.DescribePart(contract.Workload.Selection) + evaluate.DescribeChanges(contract.Load, contract.Workload.Selection)
	aim := fmt.Sprintf("%s with %.4g%% headroom", words.List(a.Objectives), 100*a.Headroom)
	switch {
	case !r.judges():
		return "No replica count is predicted for " + strings.TrimSuffix(demand, ",") + ", because the fit is poor."
	case a.Replicas == nil:
		return fmt.Sprintf("Predicted: none of the fleets that were tried, of up to %d replicas, serves %s within %s.", MostReplicas, demand, aim)
	}
	var notes []string
	if low, high := a.Range[0], a.Range[1]; high == nil {
		notes = append(notes, "at the slow end of the range no number is enough")
	} else if *low != *high {
		notes = append(notes, fmt.Sprintf("90%% range %d to %d", *low, *high))
	}
	notes = append(notes, r.differing(a.Scenario, serverTraits)...)
	if len(a.Scenario.Extrapolated) > 0 {
		notes = append(notes, "extrapolated")
	}
	sentence := fmt.Sprintf("Predicted: %s needs %s", demand, fleetOf(a.Scenario))
	if len(notes) > 0 {
		sentence += " (" + strings.Join(notes, "; ") + ")"
	}
	sentence += " to meet " + aim
	if a.CostPerHour != nil {
		sentence += fmt.Sprintf(", at %s an hour, or %s per million tokens", words.Number(a.CostPerHour), words.Number(a.CostPerMillionTokens))
	}
	return sentence + "."
}

var origins = map[string]string{
	fit.FromFlag: "given", fit.FromProfile: "given when the profile was fitted", fit.FromRecord: "as recorded", fit.FromMisses: "judged by the recorded misses",
	fit.FromTimings: "judged by the timings", fit.FromDefault: "vLLM's default",
}

func (r *Result) basis() (facts document.Facts) {
	if p := r.Profile; p != nil {
		facts.Add("Predicted from", "the timings of %s, to %s", words.Some(p.Requests, "request"), cmp.Or(words.List(p.Models), "a model with no name"))
		facts.Add("Error of the fit", "%s", describeError(p))
	} else {
		facts.Add("Predicted from", "the prompts alone: each request is served at once, in order")
	}
	if first := r.Scenarios[0]; first.Fleet > 1 && len(r.differing(first, []trait{fleetOf})) == 0 {
		facts.Add("Fleet", "%s", fleetOf(first))
	}
	setting := func(label string, s fit.Setting, of func(*Scenario) int) {
		if !slices.ContainsFunc(r.Scenarios, func(o *Scenario) bool { return of(o) != s.Value }) {
			facts.Add(label, "%s (%s)", cacheOf(s.Value), origins[s.From])
		}
	}
	if r.Settings.CacheTokens.From != fit.FromDefault {
		setting("Cache tokens", r.Settings.CacheTokens, func(s *Scenario) int { return s.deployment.CacheTokens })
	}
	setting("Block size", r.Settings.BlockSize, func(s *Scenario) int { return s.BlockSize })
	if r.Profile != nil {
		setting("Max sequences", r.Settings.MaxSeqs, func(s *Scenario) int { return s.MaxSeqs })
		setting("Batched tokens", r.Settings.BatchedTokens, func(s *Scenario) int { return s.BatchedTokens })
	}
	return facts
}

func describeError(p *fit.Profile) string {
	text := fmt.Sprintf("%s in a typical request's total time, on %d that it had not seen", words.Percent(&p.Error.Typical), p.Error.Requests)
	var figures []string
	for _, m := range ranged {
		if _, judged := p.Error.Figures[figure(m, "p50")]; judged {
			figures = append(figures, fmt.Sprintf("%s p50 %+.1f%%, p95 %+.1f%%", m.Noun(), 100*p.Error.Figures[figure(m, "p50")], 100*p.Error.Figures[figure(m, "p95")]))
		}
	}
	return text + "; " + strings.Join(figures, "; ")
}

// extrapolated is that of the scenario which lies furthest out, and of the answer's.
func (r *Result) extrapolated() (ways []string) {
	if r.Profile == nil || len(r.shown()) == 1 {
		return r.chief().Extrapolated
	}
	furthest := slices.MaxFunc(r.shown(), func(a, b *Scenario) int {
		_, one := r.Profile.Beyond(a.demand)
		_, other := r.Profile.Beyond(b.demand)
		return cmp.Compare(one, other)
	})
	if r.Answer != nil && r.chief() != furthest {
		ways = document.Labelled(r.label(r.chief()), r.chief().Extrapolated).List
	}
	return append(ways, document.Labelled(r.label(furthest), furthest.Extrapolated).List...)
}

// unpinned is worth a terminal's lines only when some scenario depends on it.
func (r *Result) unpinned() []string {
	if r.Profile != nil && (r.Profile.Poor || r.Profile.Fitted.StreamedShare < 0.5 || len(r.extrapolated()) > 0) {
		return r.Unpinned
	}
	return nil
}

func (r *Result) cautions() []string {
	if len(r.LeftOut) == 0 {
		return r.Warnings
	}
	return append([]string{"the model leaves out what this deployment has: " + strings.Join(r.LeftOut, "; ") + ". The ranges do not allow for that"}, r.Warnings...)
}
