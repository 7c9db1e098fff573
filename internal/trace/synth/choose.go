package synth

import (
	"cmp"
	"math"
	"slices"
)

// tries is how many samples compete to be a round that is shorter than its source.
const tries = 64

// A weight is what a family adds to the figures that a sample should keep: requests, prompt tokens,
// shared tokens, and the prompts and the replies that are above p50 and above p95.
type weight [7]float64

func (w *weight) add(other weight) {
	for i := range w {
		w[i] += other[i]
	}
}

// distance compares two weights for each request.
func (w weight) distance(all weight) (sum float64) {
	for i := range w {
		if all[i] > 0 {
			off := w[i]/max(1, w[0])/(all[i]/all[0]) - 1
			sum += off * off
		}
	}
	return sum
}

// choose takes whole families, evenly from the light to the heavy, and cuts the last one short.
// A few long sessions can decide a sample's tail, so the most typical of several is taken.
func (r *round) choose(requests int) []int {
	chosen := slices.Clone(r.byDepth)
	if requests == len(chosen) {
		return chosen
	}
	weights, all := r.weigh()
	families := slices.Clone(r.byDepth[:len(r.starts)])
	slices.SortStableFunc(families, func(a, b int) int { return slices.Compare(weights[r.turns[a].opens][:], weights[r.turns[b].opens][:]) })
	lot := func(offset float64, rank int) float64 {
		_, fraction := math.Modf(offset + float64(rank)*math.Phi)
		return fraction
	}
	best, least := 0.0, math.Inf(1)
	for range tries {
		offset, sample := r.random.Float64(), weight{}
		for rank, family := range families {
			if lot(offset, rank)*all[0] < float64(requests) {
				sample.add(weights[r.turns[family].opens])
			}
		}
		if distance := sample.distance(all); distance < least {
			best, least = offset, distance
		}
	}
	lots := make([]float64, len(chosen))
	for rank, family := range families {
		lots[family] = lot(best, rank)
	}
	slices.SortStableFunc(chosen, func(i, j int) int {
		a, b := &r.turns[i], &r.turns[j]
		return cmp.Or(cmp.Compare(lots[a.family], lots[b.family]), cmp.Compare(a.at, b.at))
	})
	return chosen[:requests]
}

// weigh gives the families' weights in the order of their starts, and their sum.
func (r *round) weigh() (families []weight, all weight) {
	above := func(tokens int, percentile *float64) float64 {
		if float64(tokens) > *percentile {
			return 1
		}
		return 0
	}
	prompts, replies := r.source.prompts.Describe(), r.source.replies.Describe()
	families = make([]weight, len(r.starts))
	for _, t := range r.turns {
		w := weight{
			1, float64(t.prompt), float64(t.prompt - t.add),
			above(t.prompt, prompts.P50), above(t.prompt, prompts.P95), above(t.reply, replies.P50), above(t.reply, replies.P95),
		}
		families[r.turns[t.family].opens].add(w)
		all.add(w)
	}
	return families, all
}
