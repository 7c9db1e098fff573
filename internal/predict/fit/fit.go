package fit

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/tokentape/tokentape/internal/predict/engine"
)

// FewestRequests is how many timed requests a fit needs.
const FewestRequests = 30

// ErrTooFew says that there is nothing to fit to.
var ErrTooFew = fmt.Errorf("fewer than %d requests have both timings and token counts", FewestRequests)

// mostRounds is more than a fit takes to settle.
const mostRounds = 15

// Fit finds the costs of some replicas that are alike. The same timings give the same profile.
func Fit(ctx context.Context, replicas []Replica, hints Hints) (*Profile, error) {
	d, timed := newData(ctx, replicas), 0
	for _, r := range replicas {
		timed += countTimed(r.Requests)
	}
	if timed < FewestRequests {
		return nil, ErrTooFew
	}
	step, token := firstGuess(replicas)
	fitted, limits := forms(step, token), d.candidates(hints)
	var group sync.WaitGroup
	for i, m := range fitted {
		group.Go(func() {
			m.settings = limits.Likeliest()
			m = d.refine(d.play(m, m.Costs), shown, mostRounds)
			m = d.tryLimit(m, maxSeqs, limits.MaxSeqs)
			m = d.tryLimit(m, cacheTokens, limits.CacheTokens)
			if m.settings.MaxSeqs.From == FromDefault && m.settings.CacheTokens.From != FromTimings {
				m = d.tryLimit(m, maxSeqs, d.seatsThatHelp(m))
			}
			fitted[i] = d.tryLimit(m, batchedTokens, limits.BatchedTokens)
		})
	}
	group.Wait()
	best, rivals := d.chooseForm(fitted)
	best = d.tryLimit(best, batchedTokens, []Setting{{largeBatch, FromTimings}, {largestBatch, FromTimings}})

	p := &Profile{V: Version, Settings: best.settings, Requests: timed, Error: d.judge(best)}
	// The error stands as it was found. The costs may now learn from every request.
	best = d.refine(best, all, mostRounds)
	p.Costs, p.Fitted, p.Replicas, p.Drift = best.Costs, d.extent(best), d.byReplica(best), d.drift(best)
	p.Alternatives = append(d.resample(best), rivals...)
	p.Poor = p.Error.poor()
	return p, ctx.Err()
}

// forms returns a start for each form of the costs. The first is vLLM on a GPU.
func forms(step, token float64) (starts []model) {
	for _, overlap := range []bool{true, false} {
		for _, ahead := range []bool{true, false} {
			b := believe(step, token, overlap)
			b.value.Ahead = ahead
			starts = append(starts, model{Costs: b.value, belief: b})
		}
	}
	return starts
}

// chooseForm judges the forms on all requests, a third of which none was fitted to. It also
// returns the others that cannot be ruled out.
func (d *data) chooseForm(fitted []model) (best model, rivals []engine.Costs) {
	losses, first := make([]float64, len(fitted)), 0
	for i, m := range fitted {
		if losses[i] = d.loss(m, all) + m.surprise(); i > 0 {
			losses[i] += clearly
		}
		if losses[i] < losses[first] {
			first = i
		}
	}
	for i, m := range fitted {
		if i != first && losses[i] < losses[first]+clearly {
			rivals = append(rivals, m.Costs)
		}
	}
	return fitted[first], rivals
}

// draws is so many that a further one would lie between the slowest and the fastest nine times in ten.
const draws = 19

// resample returns costs that other luck could have given: other blocks of the same requests,
// and other expectations. They differ most in what the timings do not pin down.
func (d *data) resample(m model) (alternatives []engine.Costs) {
	blocks, random := d.linearize(m, all), rand.New(rand.NewPCG(1, 2))
	for range draws {
		drawn := make([]*normalEquations, len(blocks))
		for i := range drawn {
			drawn[i] = blocks[random.IntN(len(blocks))]
		}
		expected := m.belief.value
		for k, term := range expected.Terms() {
			*term += random.NormFloat64() * *m.belief.doubt.Terms()[k]
		}
		alternatives = append(alternatives, toward(m.Costs, m.solve(drawn, expected), 1))
	}
	return alternatives
}
