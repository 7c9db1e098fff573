package schedule

import (
	"math"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"
)

func draw(a Arrivals, n int, seed uint64) (all []time.Duration) {
	times := a.Times(n, seed)
	for i := range n {
		all = append(all, times.At(i))
	}
	return all
}

func gaps(times []time.Duration) (seconds []float64) {
	var last time.Duration
	for _, t := range times {
		seconds, last = append(seconds, (t-last).Seconds()), t
	}
	return seconds
}

func TestGapsAreGammaAndTheLastRequestKeepsTheRate(t *testing.T) {
	for burstiness, wantVariation := range map[float64]float64{0: 1, 1: 1, 0.25: 2, 4: 0.5, math.Inf(1): 0} {
		a := Arrivals{Rate: 50, Burstiness: burstiness}
		times := draw(a, 20_000, 1)
		if last := times[len(times)-1]; last.Round(time.Microsecond) != 400*time.Second || !slices.IsSorted(times) {
			t.Errorf("burstiness %v: the last of the times is %v, want them in order up to 400s", burstiness, last)
		}
		if mean, deviation := stat.MeanStdDev(gaps(times), nil); math.Abs(deviation/mean-wantVariation) > 0.05 {
			t.Errorf("burstiness %v: the gaps vary by %.2f of their mean, want %v", burstiness, deviation/mean, wantVariation)
		}
	}
}

func TestTheSeedDecidesTheArrivals(t *testing.T) {
	a := Arrivals{Rate: 5}
	if !slices.Equal(draw(a, 10, 1), draw(a, 10, 1)) || slices.Equal(draw(a, 10, 1), draw(a, 10, 2)) {
		t.Error("want equal times from one seed, and different ones from two")
	}
}

func TestRampsRiseByRequestIndex(t *testing.T) {
	for ramp, rates := range map[string][]float64{Linear: {1, 4.75, 8.5, 12.25, 16}, Exponential: {1, 2, 4, 8, 16}} {
		a := Arrivals{Ramp: ramp, Start: 1, End: 16, Burstiness: math.Inf(1)}
		for i, gap := range gaps(draw(a, len(rates), 1)) {
			if math.Abs(1/gap-rates[i]) > 1e-6 {
				t.Errorf("%s: request %d comes at %v a second, want %v", ramp, i, 1/gap, rates[i])
			}
		}
	}
}

func TestALoopOfGeneratedArrivalsFillsItsDuration(t *testing.T) {
	for _, a := range []Arrivals{{Rate: 10}, {Ramp: Linear, Start: 5, End: 50}, {Ramp: Exponential, Start: 50, End: 5}} {
		s, err := New(conversations(3, 1), Options{Arrivals: a, Loop: true, Duration: 100 * time.Second})
		if err != nil {
			t.Fatal(err)
		}
		if last := s.Item(s.Len() - 1).Due; last > 100*time.Second || last < 90*time.Second {
			t.Errorf("%+v: the last request is due at %v, want just under 100s", a, last)
		}
	}
}
