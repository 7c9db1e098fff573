package stats

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCountsDescribeExactlyAsASampleDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 1, 2, 7, 20_000} {
		var counts Counts
		var sample Sample
		for range n {
			// Usual gaps, stalls beyond a second, and values that are no whole microseconds.
			v := []float32{fromMicros(random.IntN(3000)), fromMicros(maxMicros - 500 + random.IntN(1000)), 6*random.Float32() - 3}[random.IntN(3)]
			counts.Add(v)
			sample = append(sample, float64(v))
		}
		if diff := cmp.Diff(sample.Describe(), counts.Describe()); diff != "" {
			t.Errorf("%d values (-sample +counts):\n%s", n, diff)
		}
	}
}

func TestCountsHoldBillionsOfOneValue(t *testing.T) {
	var c Counts
	c.AddTimes(1, math.MaxUint32)
	c.Add(1, 1)
	c.AddTimes(float32(math.Inf(1)), math.MaxUint32+1)
	if got := c.Percentile(50); got != 1 || !math.IsInf(c.Percentile(50.1), 1) || c.Len() != 1<<33+1 {
		t.Errorf("the median of %d is %v", c.Len(), got)
	}
}
