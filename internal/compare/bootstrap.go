package compare

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tokentape/tokentape/internal/stats"
)

const (
	// A gate looks at one end of the interval at a time, so each decision is
	// wrong at most one time in twenty.
	confidence = 0.90
	resamples  = 1000
	// More values are thinned for the interval, which then errs on the wide side.
	maxValues = 40_000
	// With fewer blocks, resampling them says little.
	minBlocks = 10
)

// blockLength is how many neighbouring pairs are resampled together. Requests
// that share a queue are slow together, so it grows with the time that the
// differences stay correlated.
func blockLength(differences []float64) int {
	n := len(differences)
	longest := max(1, n/minBlocks)
	if n < 3 {
		return 1
	}
	mean := stats.Sample(differences).Sum() / float64(n)
	covariance := func(lag int) (sum float64) {
		for i := lag; i < n; i++ {
			sum += (differences[i] - mean) * (differences[i-lag] - mean)
		}
		return sum
	}
	variance, correlationTime := covariance(0), 1.0
	for lag := 1; lag < min(longest, 2000) && variance > 0; lag++ {
		rho := covariance(lag) / variance
		if rho <= 0 {
			break
		}
		correlationTime += 2 * rho
	}
	return min(longest, int(math.Ceil(max(math.Cbrt(float64(n)), 4*correlationTime))))
}

// value is one observation of a metric.
type value struct {
	v            float64
	pair, repeat int32
}

// values are one side's observations, sorted.
type values []value

func sorted(v values) values {
	slices.SortFunc(v, func(a, b value) int { return cmp.Compare(a.v, b.v) })
	return v
}

func (v values) exact(percentile float64) float64 {
	sample := make(stats.Sample, len(v))
	for i := range v {
		sample[i] = v[i].v
	}
	if percentile < 0 {
		return sample.Sum() / float64(len(sample))
	}
	return stats.Percentile(sample, percentile)
}

// thinned keeps evenly spaced ranks, which leaves the percentiles where they are.
func (v values) thinned() values {
	if len(v) <= maxValues {
		return v
	}
	kept := make(values, maxValues)
	for i := range kept {
		kept[i] = v[(2*i+1)*len(v)/(2*maxValues)]
	}
	return kept
}

// weighted computes a statistic of a resample, or NaN if that holds no value.
func (v values) weighted(percentile float64, pairs, repeats []int32) float64 {
	var total, sum float64
	for _, x := range v {
		w := float64(pairs[x.pair] * repeats[x.repeat])
		total, sum = total+w, sum+w*x.v
	}
	if percentile < 0 || total == 0 {
		return sum / total
	}
	// Interpolate as stats.Percentile does, as if each value were repeated.
	rank := percentile / 100 * (total - 1)
	below, fraction := math.Modf(rank)
	var seen, low float64
	for _, x := range v {
		w := float64(pairs[x.pair] * repeats[x.repeat])
		if w == 0 {
			continue
		}
		if seen <= below {
			low = x.v
		}
		if seen += w; seen > below+1 {
			return low + fraction*(x.v-low)
		}
	}
	return low
}

// resampler draws circular blocks of pairs, the same for both sides, and each
// side's repeats on their own.
type resampler struct {
	random     *rand.Rand
	block      int
	pairs      []int32 // how often each was drawn
	base, next []int32
}

func newResampler(pairs, block, baseRepeats, nextRepeats int) *resampler {
	// A fixed seed: the same runs always get the same verdict.
	return &resampler{rand.New(rand.NewPCG(1, 2)), block, make([]int32, pairs), make([]int32, baseRepeats), make([]int32, nextRepeats)}
}

func (s *resampler) draw() {
	clear(s.pairs)
	for left, n := len(s.pairs), len(s.pairs); left > 0; left -= s.block {
		start := s.random.IntN(n)
		for i := range min(s.block, left) {
			s.pairs[(start+i)%n]++
		}
	}
	for _, repeats := range [][]int32{s.base, s.next} {
		clear(repeats)
		// Drawing one fewer than there are undoes the bootstrap's bias for small counts.
		for range max(1, len(repeats)-1) {
			repeats[s.random.IntN(len(repeats))]++
		}
	}
}

// interval returns the central part of some estimates, stretched to hold the exact one.
func interval(estimates []float64, exact float64) (low, high *float64) {
	if len(estimates) < resamples*9/10 {
		return nil, nil
	}
	slices.Sort(estimates)
	tail := 100 * (1 - confidence) / 2
	return new(min(exact, stats.Percentile(estimates, tail))), new(max(exact, stats.Percentile(estimates, 100-tail)))
}
