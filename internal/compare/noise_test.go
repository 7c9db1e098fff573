package compare

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/replay/result"
)

var headlineTrials = flag.Uint64("trials", 10, "comparisons for each rate of headlines")

// startSpread is the standard deviation of a modelled server's speed from one run to the next.
const startSpread = 0.03

// runs are repeats on a server whose speed differs in each, which the queue then multiplies.
func (q queue) runs(seed uint64, repeats int, slowdown float64) (rows []*result.Row) {
	random := rand.New(rand.NewPCG(q.workload, 1000+seed))
	for repeat := range repeats {
		factor, busier := slowdown*math.Exp(startSpread*random.NormFloat64()), q
		// Closer arrivals with all times stretched are the same arrivals at a slower server.
		busier.utilization *= factor
		for _, r := range busier.rows(10*seed+uint64(repeat), factor) {
			r.Repeat, r.Scheduled = repeat, r.Scheduled*factor
			r.TPOT = new(20 * factor * math.Exp(q.noise*random.NormFloat64()))
			r.Sent, r.E2E = &r.Scheduled, new(*r.TTFT+10**r.TPOT)
			rows = append(rows, r)
		}
	}
	return rows
}

func TestEqualDeploymentsMakeNoHeadline(t *testing.T) {
	for name, c := range map[string]struct {
		utilization float64
		repeats     int
		unpaired    bool
	}{
		"50% busy": {0.5, 1, false}, "70% busy": {0.7, 1, false}, "70% busy, three runs": {0.7, 3, false}, "70% busy, unpaired": {0.7, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var headlines, byIntervalAlone [2]uint64
			for n := range *headlineTrials {
				for i, slowdown := range []float64{1, 1.25} {
					q := queue{500, c.utilization, 0.05, n}
					base, next := side(q.runs(1, c.repeats, 1)), side(q.runs(2, c.repeats, slowdown))
					if c.unpaired {
						earlier := queue{500, c.utilization, 0.05, n + 1<<20}
						base, next = week(1, earlier.runs(1, 1, 1)), week(2, q.runs(2, 1, slowdown))
					}
					r := all(t, Options{}, base, next).Result
					if len(r.leading(true)) > 0 || slowdown == 1 && len(r.leading(false)) > 0 {
						headlines[i]++
					}
					if slices.ContainsFunc(r.Changes, func(c Change) bool { return c.Low != nil && (*c.Low > 0 || *c.High < 0) }) {
						byIntervalAlone[i]++
					}
				}
			}
			t.Logf("of %d: %d headlines if equal, where %d had an interval without zero; %d if 25%% slower", *headlineTrials, headlines[0], byIntervalAlone[0], headlines[1])
			if headlines[0] > *headlineTrials/10 || headlines[1] < *headlineTrials*9/10 {
				t.Error("want at most one in ten of the first, and nine in ten of the last")
			}
		})
	}
}

func TestAFailedGateIsNamedEvenWithinTheNoise(t *testing.T) {
	base, next := paced("a", 100, 10), paced("b", 115, 10)
	judged(t, base, next, Options{}, Pass, "No latency changed by more than one run a side can tell from noise.")
	judged(t, base, next, Options{Gates: gates(t, "ttft.p50>10%")}, Fail, "TTFT p50 rose by 15%, and no latency is clearly better. Equal deployments can differ by that much")
	judged(t, paced("a", 2, 0.1), paced("b", 4, 0.2), Options{}, Pass, "No latency changed")
}
