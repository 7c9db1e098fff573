package compare

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/tokentape/tokentape/internal/base/stats"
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
	// A slow drift hardly shows between neighbours, and short blocks would miss it.
	maxBlocks = 15
	maxLag    = 2000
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
	// No correlation that is looked for could ask for more.
	if usual := math.Ceil(float64(n) / maxBlocks); usual > 8*maxLag {
		return int(usual)
	}
	mean := stats.Sample(differences).Sum() / float64(n)
	covariance := func(lag int) (sum float64) {
		for i := lag; i < n; i++ {
			sum += (differences[i] - mean) * (differences[i-lag] - mean)
		}
		return sum
	}
	variance, correlationTime := covariance(0), 1.0
	for lag := 1; lag < min(longest, maxLag) && variance > 0; lag++ {
		rho := covariance(lag) / variance
		if rho <= 0 {
			break
		}
		correlationTime += 2 * rho
	}
	return min(longest, int(math.Ceil(max(float64(n)/maxBlocks, 4*correlationTime))))
}

// ranks is a range of them, as shares of a sample.
type ranks struct{ from, to float64 }

// around returns the ranks that n values cannot tell from a percentile; all, for
// the mean. Their average stands for it in a resample, because a single rank
// jumps between values and makes the interval wider than the estimate is unsure.
func around(percentile float64, n int) ranks {
	if percentile < 0 {
		return ranks{0, 1}
	}
	p := percentile / 100
	reach := min(2*math.Sqrt(p*(1-p)/float64(n)), p/2, (1-p)/2)
	return ranks{p - reach, p + reach}
}

// weighted is the mean of some ranks of a resample, or NaN if that holds no value.
func (v values) weighted(r ranks, pairs, repeats []int32) float64 {
	var total, seen int32
	for _, x := range v {
		total += pairs[x.pair] * repeats[x.repeat]
	}
	from, to, sum := r.from*float64(total), r.to*float64(total), 0.0
	for _, x := range v {
		before := float64(seen)
		if before >= to {
			break
		}
		seen += pairs[x.pair] * repeats[x.repeat]
		if after := float64(seen); after > from {
			sum += x.v * (min(after, to) - max(before, from))
		}
	}
	return sum / (to - from)
}

// resampler draws circular blocks of pairs, the same for both sides, and each
// side's repeats on their own.
type resampler struct {
	random     *rand.Rand
	series     *series
	pairs      []int32 // how often each of series.drawn was
	base, next []int32
}

func newResampler(s *series, stream uint64, baseRepeats, nextRepeats int) *resampler {
	// A fixed seed: the same runs always get the same verdict.
	return &resampler{rand.New(rand.NewPCG(1, 2+stream)), s, make([]int32, len(s.drawn)), make([]int32, baseRepeats), make([]int32, nextRepeats)}
}

func (s *resampler) draw() {
	clear(s.pairs)
	n, block := s.series.pairs, s.series.block
	for left := n; left > 0; left -= block {
		from := s.random.IntN(n)
		to := from + min(block, left)
		s.count(from, to)
		s.count(0, to-n) // what wraps around
	}
	for _, repeats := range [][]int32{s.base, s.next} {
		clear(repeats)
		// Drawing one fewer than there are undoes the bootstrap's bias for small counts.
		for range max(1, len(repeats)-1) {
			repeats[s.random.IntN(len(repeats))]++
		}
	}
}

func (s *resampler) count(from, to int) {
	drawn := s.series.drawn
	for i, _ := slices.BinarySearch(drawn, int32(from)); i < len(drawn) && int(drawn[i]) < to; i++ {
		s.pairs[i]++
	}
}

// interval returns the central part of some estimates, stretched to hold the
// exact one. Few blocks understate the variation, so it widens as Student's t does.
func interval(estimates []float64, exact, blocks float64) (low, high *float64) {
	if len(estimates) < resamples*9/10 {
		return nil, nil
	}
	slices.Sort(estimates)
	const upper = (1 + confidence) / 2
	widening := distuv.StudentsT{Sigma: 1, Nu: blocks - 1}.Quantile(upper) / distuv.UnitNormal.Quantile(upper) * math.Sqrt(blocks/(blocks-1))
	middle := stats.Percentile(estimates, 50)
	end := func(share float64) float64 { return middle + widening*(stats.Percentile(estimates, 100*share)-middle) }
	return new(min(exact, end(1-upper))), new(max(exact, end(upper)))
}
