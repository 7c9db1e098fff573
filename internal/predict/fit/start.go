package fit

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/predict/engine"
)

// firstGuess needs no model of the scheduler, and so no limits. It regresses the time of
// each reply on its own steps, and on the work that the replica did meanwhile.
func firstGuess(replicas []Replica) (step, token float64) {
	sums := newNormalEquations(3)
	var perStep, perToken stats.Sample
	for _, replica := range replicas {
		prompts, contexts := workDone(replica.Requests)
		for i := range replica.Requests {
			r := &replica.Requests[i]
			if !r.Timed {
				continue
			}
			steps, own, wait := float64(r.Output), float64(r.computed()), r.End-r.Sent
			if r.streamed() {
				steps, own, wait = steps-1, 0, r.First-r.Sent
			}
			perToken = append(perToken, wait/float64(r.computed()))
			took := r.End - r.First
			if steps < 1 || took <= 0 {
				continue
			}
			perStep = append(perStep, took/steps)
			others := prompts.at(r.End) - prompts.at(r.First)
			sums.add([]float64{steps / took, (own + others) / took, (contexts.at(r.End) - contexts.at(r.First)) / took}, 1, 1)
		}
	}
	found := sums.solve(make([]float64, 3))
	// A regression can go wrong, and no cost exceeds what the quickest requests took.
	mostToken := quick(perToken)
	token = within(found[1], mostToken)
	if len(perStep) == 0 {
		return token, token
	}
	return within(found[0], quick(perStep)), token
}

func quick(s stats.Sample) float64 {
	slices.Sort(s)
	return stats.Percentile(s, 5)
}

func within(found, most float64) float64 {
	if found <= most/1000 || math.IsNaN(found) {
		return most / 2
	}
	return min(found, most)
}

// A tally is a total that grows with time: by jumps, and at a steady rate between them.
type tally []change

type change struct{ at, total, rate float64 }

// workDone tallies the prompt tokens that were computed, and the context that was read.
func workDone(requests []Request) (prompts, contexts tally) {
	for i := range requests {
		r := &requests[i]
		prompts = append(prompts, change{at: r.First, total: float64(r.computed())})
		if r.End > r.First {
			rate := float64(r.Replies) * float64(r.Output) * (float64(r.Prompt) + float64(r.Output)/2) / (r.End - r.First)
			contexts = append(contexts, change{at: r.First, rate: rate}, change{at: r.End, rate: -rate})
		}
	}
	return prompts.summed(), contexts.summed()
}

func (t tally) summed() tally {
	slices.SortFunc(t, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	for i := 1; i < len(t); i++ {
		t[i].total += t[i-1].total + t[i-1].rate*(t[i].at-t[i-1].at)
		t[i].rate += t[i-1].rate
	}
	return t
}

func (t tally) at(time float64) float64 {
	i := sort.Search(len(t), func(i int) bool { return t[i].at > time }) - 1
	if i < 0 {
		return 0
	}
	return t[i].total + t[i].rate*(time-t[i].at)
}

// A belief is what is expected of each cost before any timing is seen: a value and its
// standard deviation. It decides only what the timings leave open.
type belief struct{ value, doubt engine.Costs }

// These follow from the shapes of today's models, and not from any measurement.
const (
	// A token's keys and values are about a 100,000th of the weights, and a step reads both.
	contextPerStep = 1e-5
	// Attention takes as much arithmetic as the rest at a depth of about six times a model's width.
	attentionPerToken = 1.0 / 32768
	// Tokenizers manage some hundreds of thousands of tokens a second.
	tokenizing = 0.002
)

func believe(step, token float64, overlap bool) belief {
	b := belief{
		value: engine.Costs{Step: step, Token: token, Context: step * contextPerStep, Attention: token * attentionPerToken, OutsideToken: min(tokenizing, token/10)},
		doubt: engine.Costs{
			Step: step, Token: token, Sequence: step / 500, Context: step * contextPerStep, Attention: token * attentionPerToken,
			Prefill: step / 10, Outside: 2 * step, OutsideToken: min(tokenizing, token/10),
		},
	}
	if !overlap { // decoding has arithmetic to pay for, and such hardware runs smaller models
		b.value.Sequence, b.doubt.Sequence, b.doubt.Prefill = token, token+step/10, step/2
		b.doubt.Context, b.doubt.Attention = 10*b.doubt.Context, 10*b.doubt.Attention
	}
	b.value.Overlap = overlap
	return b
}
