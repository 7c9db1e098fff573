package schedule

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

// Ramps, named as in vLLM's benchmark.
const (
	Linear      = "linear"
	Exponential = "exponential"
)

// Arrivals generates times in place of the recorded ones. The fields mean what
// they do in "vllm bench serve".
type Arrivals struct {
	Rate       float64 // requests a second; +Inf sends all at once
	Burstiness float64 // the gamma shape of the gaps: 1 (or 0) is Poisson, +Inf is even
	Ramp       string
	Start, End float64 // the ramp's rates
}

func (a Arrivals) generated() bool { return a.Rate > 0 || a.Ramp != "" }

// Times returns when each of n requests is due.
func (a Arrivals) Times(n int, seed uint64) []time.Duration {
	seconds := make([]float64, n)
	shape, source := cmp.Or(a.Burstiness, 1), rand.NewPCG(seed, 3)
	var clock float64
	for i := range seconds {
		switch rate := a.rateAt(float64(i) / float64(max(n-1, 1))); {
		case math.IsInf(rate, 1):
		case math.IsInf(shape, 1):
			clock += 1 / rate
		default:
			clock += distuv.Gamma{Alpha: shape, Beta: rate * shape, Src: source}.Rand()
		}
		seconds[i] = clock
	}
	// Without a ramp the last request leaves at n/rate, so that chance does not
	// change the rate that a run is labelled with.
	scale := 1.0
	if a.Ramp == "" && clock > 0 {
		scale = float64(n) / a.Rate / clock
	}
	times := make([]time.Duration, n)
	for i, s := range seconds {
		times[i] = time.Duration(math.Round(s * scale * float64(time.Second)))
	}
	return times
}

// rateAt is the rate when a share x of the requests has been sent.
func (a Arrivals) rateAt(x float64) float64 {
	switch a.Ramp {
	case Linear:
		return a.Start + (a.End-a.Start)*x
	case Exponential:
		return a.Start * math.Pow(a.End/a.Start, x)
	default:
		return a.Rate
	}
}

// countIn is how many requests take about this long.
func (a Arrivals) countIn(d time.Duration) float64 {
	const steps = 1000
	var gap float64
	for i := range steps {
		gap += 1 / a.rateAt((float64(i)+0.5)/steps) / steps
	}
	return math.Floor(d.Seconds()/gap + 1e-6)
}
