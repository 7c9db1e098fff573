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

// Times is when each of some requests is due. It keeps the generator's state at
// intervals and draws the times between again, so a long run costs little memory.
type Times struct {
	arrivals Arrivals
	n        int
	marks    []clock // before every markEvery-th request
	scale    float64
}

const markEvery = 16

type clock struct {
	source  rand.PCG
	seconds float64
}

// Times draws when each of n requests is due.
func (a Arrivals) Times(n int, seed uint64) *Times {
	t := &Times{arrivals: a, n: n, marks: make([]clock, 0, n/markEvery+1), scale: 1}
	c := &clock{source: *rand.NewPCG(seed, 3)}
	for i := range n {
		if i%markEvery == 0 {
			t.marks = append(t.marks, *c)
		}
		t.advance(c, i)
	}
	// Without a ramp the last request leaves at n/rate, so that chance does not
	// change the rate that a run is labelled with.
	if a.Ramp == "" && c.seconds > 0 {
		t.scale = float64(n) / a.Rate / c.seconds
	}
	return t
}

// At is when the ith request is due.
func (t *Times) At(i int) time.Duration {
	c := t.marks[i/markEvery]
	for next := i - i%markEvery; next <= i; next++ {
		t.advance(&c, next)
	}
	return time.Duration(math.Round(c.seconds * t.scale * float64(time.Second)))
}

// advance adds the gap before the ith request.
func (t *Times) advance(c *clock, i int) {
	shape := cmp.Or(t.arrivals.Burstiness, 1)
	switch rate := t.arrivals.rateAt(float64(i) / float64(max(t.n-1, 1))); {
	case math.IsInf(rate, 1):
	case math.IsInf(shape, 1):
		c.seconds += 1 / rate
	default:
		c.seconds += distuv.Gamma{Alpha: shape, Beta: rate * shape, Src: &c.source}.Rand()
	}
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
