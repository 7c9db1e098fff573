package fit

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/render/words"
)

// Demand is the work of a scenario, to be held against what was measured.
type Demand struct {
	Work engine.Work
	// The lengths that nineteen requests in twenty stay within.
	Prompt, Computed, Reply int
}

// These are judgements, and no measurement.
const (
	// anotherDay is how much any costs may differ on another day, or another GPU of the kind.
	anotherDay = 0.04
	// perDoubling is added for each doubling of the work beyond what was measured.
	perDoubling = 0.015
	// noticeable is how far beyond the measured work a scenario is still taken to lie within it.
	noticeable = 1.5
)

// ninety is the standard deviations that hold 90% of a normal distribution.
const ninety = 1.645

// Beyond says in what ways some work lies outside what was measured, and by how many doublings in all.
func (p *Profile) Beyond(d Demand) (ways []string, doublings float64) {
	check := func(more, less float64, format string, args ...any) {
		ratio := max(1, more) / max(1, less)
		if doublings += max(0, math.Log2(ratio)); ratio > noticeable {
			ways = append(ways, fmt.Sprintf(format, args...))
		}
	}
	e, load := p.Fitted, d.Work.MeanDecodes()
	check(load, e.MostLoad, "more load: %s requests in a step, against at most %s", words.Number(&load), words.Number(&e.MostLoad))
	check(e.LeastLoad, load, "less load: %s requests in a step, against at least %s", words.Number(&load), words.Number(&e.LeastLoad))
	if d.Prompt > e.LongestPrompt {
		check(float64(d.Prompt), float64(e.LongestPrompt), "longer prompts: %s tokens, against at most %s", words.Count(d.Prompt), words.Count(e.LongestPrompt))
	} else {
		check(float64(d.Computed), float64(e.LongestComputed), "fewer hits: %s tokens of a prompt to compute, against at most %s", words.Count(d.Computed), words.Count(e.LongestComputed))
	}
	check(float64(d.Reply), float64(e.LongestReply), "longer replies: %s tokens, against at most %s", words.Count(d.Reply), words.Count(e.LongestReply))
	if d.Work.Preemptions > 0 && !e.Preempted {
		ways = append(ways, "a full KV cache: "+words.Some(d.Work.Preemptions, "preemption")+", against none")
	}
	return ways, doublings
}

// Bounds returns the quickest and the slowest costs that are plausible for some work. A queue
// magnifies the difference between them, so a range that they span widens near the knee.
func (p *Profile) Bounds(d Demand) (quick, slow engine.Costs) {
	mixed, decoding := d.Work.Time(&p.Costs)
	pace := func(c *engine.Costs) float64 {
		otherMixed, otherDecoding := d.Work.Time(c)
		return otherMixed/max(mixed, shortest) + otherDecoding/max(decoding, shortest)
	}
	quick, slow = p.Costs, p.Costs
	for _, c := range p.Alternatives {
		if pace(&c) < pace(&quick) {
			quick = c
		}
		if pace(&c) > pace(&slow) {
			slow = c
		}
	}
	if p.Fitted.LeastLoad > manyInStep && 2*d.Work.MeanDecodes() < p.Fitted.LeastLoad {
		// In full steps the other costs hide this one, and can stand in for it.
		quick.Step, slow.Step = quick.Step/2, slow.Step*2
	}
	_, doublings := p.Beyond(d)
	margin := 1 + math.Hypot(math.Hypot(anotherDay, ninety*p.Drift), perDoubling*doublings)
	return quick.Times(1 / margin), slow.Times(margin)
}

// Range is the 90% range of a figure, given its likeliest value and those at the bounds.
func (p *Profile) Range(figure string, likeliest float64, atBounds []float64) [2]float64 {
	// By chance, other costs can leave a figure where it was.
	values := append(slices.Clip(atBounds), likeliest/(1+anotherDay), likeliest*(1+anotherDay))
	return [2]float64{slices.Min(values) / p.Slack(figure), slices.Max(values) * p.Slack(figure)}
}

// Slack is the factor by which a figure's range is widened at both ends, for what no costs explain.
func (p *Profile) Slack(figure string) float64 {
	off, judged := p.Error.Figures[figure]
	if !judged {
		return 2 // no request showed this time by itself
	}
	slack := max(1+off, 1/(1+off))
	if p.Poor || p.Error.PoorPace() && strings.HasPrefix(figure, tpot) {
		return max(slack, 1+poorTail) * (1 + p.Error.Typical)
	}
	return slack
}

// Below these, a measurement says little about batches, or about attention.
const fewInStep, shortPrompt = 2.5, 4096

// Above this, it says little about a step that is nearly empty.
const manyInStep = 32

// Unpinned says which costs the timings leave open, and which short replay would settle each.
// The replay is a command for the trace, without its target.
func (p *Profile) Unpinned(replay string) (advice []string) {
	e := p.Fitted
	if e.MostLoad < fewInStep {
		advice = append(advice, "the server was hardly ever under load, so the cost of a larger batch is a guess; add --calibrate with the run of: "+
			replay+" --concurrency 16 --loop --limit 200")
	}
	if e.LeastLoad > manyInStep {
		advice = append(advice, "the server was always busy, so the cost of a step with few requests is a guess; add --calibrate with the run of: "+
			replay+" --concurrency 2 --loop --limit 40")
	}
	if e.LongestPrompt < shortPrompt {
		advice = append(advice, "no prompt was longer than "+words.Count(e.LongestPrompt)+" tokens, so the cost of a long one is a guess; add --calibrate with the run of: "+
			"tokentape generate --requests 40 --context-tokens 16000 --out long.jsonl && tokentape replay long.jsonl --concurrency 2")
	}
	if e.StreamedShare < 0.1 {
		advice = append(advice, "hardly any request was streamed, so TTFT and TPOT are inferred from total times alone; add --calibrate with the run of: "+
			"tokentape generate --requests 100 --out streamed.jsonl && tokentape replay streamed.jsonl --concurrency 4")
	}
	return advice
}
