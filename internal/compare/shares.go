package compare

import (
	"math"
	"sort"

	"gonum.org/v1/gonum/stat/distuv"
)

// excess is a share of requests that changed for the worse, less the share that
// changed for the better. A request counts in part if its repeats disagree.
type excess struct {
	worse, better float64
	// oneWay is set if the base gave nothing to improve on.
	oneWay bool
}

// interval joins the two shares' own by Newcombe's method. Unlike one from the
// spread of the requests, it is not empty where none of them changed.
func (e excess) interval(requests int) (low, high float64) {
	worseLow, worseHigh := exactInterval(e.worse, requests)
	if e.oneWay {
		return worseLow, worseHigh
	}
	betterLow, betterHigh := exactInterval(e.better, requests)
	// No request is both, so one share rises as the other falls.
	var opposition float64
	if both := e.worse * e.better; both > 0 {
		opposition = math.Sqrt(both / ((1 - e.worse) * (1 - e.better)))
	}
	joined := func(a, b float64) float64 { return math.Sqrt(a*a + b*b + 2*opposition*a*b) }
	net := e.worse - e.better
	return net - joined(e.worse-worseLow, betterHigh-e.better), net + joined(worseHigh-e.worse, e.better-betterLow)
}

// shareChange is Newcombe's interval for the difference between the shares of two independent samples.
func shareChange(before float64, nBefore int, after float64, nAfter int) (low, high float64) {
	beforeLow, beforeHigh := exactInterval(before, nBefore)
	afterLow, afterHigh := exactInterval(after, nAfter)
	change := after - before
	return change - math.Hypot(after-afterLow, beforeHigh-before), change + math.Hypot(afterHigh-after, before-beforeLow)
}

// exactInterval is Clopper and Pearson's.
func exactInterval(share float64, requests int) (low, high float64) {
	const tail, rounding = (1 - confidence) / 2, 1e-9
	yes, no := share*float64(requests), (1-share)*float64(requests)
	low, high = 0, 1
	if yes > rounding {
		low = distuv.Beta{Alpha: yes, Beta: no + 1}.Quantile(tail)
	}
	if no > rounding {
		high = distuv.Beta{Alpha: yes + 1, Beta: no}.Quantile(1 - tail)
	}
	return min(low, share), max(high, share)
}

// maxAdvised is more requests than anybody would replay to settle a gate.
const maxAdvised = 100_000

// requestsToSettle is how many put the whole interval on one side of a limit if
// the shares stay, or maxAdvised.
func (e excess) requestsToSettle(limit float64) int {
	return 1 + sort.Search(maxAdvised-1, func(i int) bool {
		low, high := e.interval(i + 1)
		return low > limit || high <= limit
	})
}
