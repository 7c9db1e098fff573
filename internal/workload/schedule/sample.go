package schedule

import (
	"cmp"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/mix"
)

// family is a session with those that it spawned. A sample keeps or drops it whole.
type family struct {
	tokens int
	rank   uint64 // random, by the seed
	root   int32
	chosen bool
}

// families returns those of some requests, the lightest first.
func families(requests []candidate, seed uint64) []family {
	place := make([]int32, rootCount(requests)) // plus one
	var all []family
	for _, c := range requests {
		if place[c.root] == 0 {
			all = append(all, family{rank: mix.Of(seed, c.rootKey), root: c.root})
			place[c.root] = int32(len(all))
		}
		all[place[c.root]-1].tokens += int(c.tokens)
	}
	slices.SortFunc(all, func(a, b family) int { return cmp.Or(cmp.Compare(a.tokens, b.tokens), cmp.Compare(a.rank, b.rank)) })
	return all
}

func rootCount(requests []candidate) (n int32) {
	for _, c := range requests {
		n = max(n, c.root+1)
	}
	return n
}

// chooseSessions picks a share of the sessions that holds about that share of
// their tokens too. The result is by the index of the root.
func chooseSessions(requests []candidate, share float64, seed uint64) []bool {
	chosen := make([]bool, rootCount(requests))
	if share <= 0 {
		return chosen
	}
	all := families(requests, seed)
	drawEvenly(all, int(math.Round(share*float64(len(all)))))
	balance(all, share)
	for _, f := range all {
		chosen[f.root] = f.chosen
	}
	return chosen
}

// drawEvenly divides the families into groups of like size, and draws one from
// each. So light and heavy ones are both kept in proportion.
func drawEvenly(all []family, count int) {
	// A group of one would leave the seed no choice, so for a majority it draws those to drop.
	draws, dropping := count, 2*count > len(all)
	if dropping {
		draws = len(all) - count
	}
	for i := range all {
		all[i].chosen = dropping
	}
	for n := range draws {
		group := all[n*len(all)/draws : (n+1)*len(all)/draws]
		drawn := group[0].rank % uint64(len(group))
		group[drawn].chosen = !dropping
	}
}

const (
	// closeEnough is the error in a sample's tokens that is left alone.
	closeEnough = 0.01
	// A swap must take away a quarter of the error, or many small ones would strip
	// the sample of its ordinary sessions to make up for one giant.
	worthSwapping = 0.75
)

// balance swaps chosen families for others until they hold their share of the tokens.
func balance(all []family, share float64) {
	var wanted, excess float64
	for _, f := range all {
		wanted += share * float64(f.tokens)
		if f.chosen {
			excess += float64(f.tokens)
		}
	}
	excess -= wanted
	for math.Abs(excess) > closeEnough*wanted {
		out, in, left := bestSwap(all, excess)
		if out == nil || math.Abs(left) > worthSwapping*math.Abs(excess) {
			return
		}
		out.chosen, in.chosen, excess = false, true, left
	}
}

// bestSwap finds the two families whose exchange leaves the least excess of tokens.
func bestSwap(all []family, excess float64) (out, in *family, left float64) {
	var others []*family
	for i := range all {
		if !all[i].chosen {
			others = append(others, &all[i])
		}
	}
	left = excess
	for i := range all {
		if !all[i].chosen {
			continue
		}
		ideal := float64(all[i].tokens) - excess
		at, _ := slices.BinarySearchFunc(others, ideal, func(f *family, tokens float64) int { return cmp.Compare(float64(f.tokens), tokens) })
		for _, other := range others[max(0, at-1):min(len(others), at+1)] {
			if after := float64(other.tokens) - ideal; math.Abs(after) < math.Abs(left) {
				out, in, left = &all[i], other, after
			}
		}
	}
	return out, in, left
}
