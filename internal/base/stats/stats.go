// Package stats summarizes samples.
package stats

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// Distribution describes a sample. With no values, all but Count are null.
type Distribution struct {
	Count int      `json:"count"`
	Mean  *float64 `json:"mean"`
	P50   *float64 `json:"p50"`
	P90   *float64 `json:"p90"`
	P95   *float64 `json:"p95"`
	P99   *float64 `json:"p99"`
	P999  *float64 `json:"p999"`
	Max   *float64 `json:"max"`
	// Thin names the percentiles that have too few samples behind them.
	Thin []string `json:"thin,omitempty"`
}

// Sample collects values.
type Sample []float64

// Add appends a value if it is known.
func (s *Sample) Add(v *float64) {
	if v != nil {
		*s = append(*s, *v)
	}
}

// AddCount appends a count if it is known.
func (s *Sample) AddCount(n *int) {
	if n != nil {
		*s = append(*s, float64(*n))
	}
}

// Sum adds the values up.
func (s Sample) Sum() (sum float64) {
	for _, v := range s {
		sum += v
	}
	return sum
}

// Describe sorts the sample and describes it.
func (s Sample) Describe() Distribution {
	slices.Sort(s)
	return describe(len(s), s.Sum()/float64(len(s)), func(rank int) float64 { return s[rank] })
}

func describe(n int, mean float64, ranked func(int) float64) Distribution {
	if n == 0 {
		return Distribution{}
	}
	at := func(p float64) *float64 { return new(PercentileOf(n, p, ranked)) }
	d := Distribution{Count: n, Mean: &mean, P50: at(50), P90: at(90), P95: at(95), P99: at(99), P999: at(99.9), Max: at(100)}
	for _, name := range []string{"p50", "p90", "p95", "p99", "p999"} {
		if p, _ := ParseStatistic(name); Thin(p, n) {
			d.Thin = append(d.Thin, name)
		}
	}
	return d
}

// Thin reports whether fewer than five of n samples lie beyond a percentile.
// The mean, the least and the greatest are never thin.
func Thin(percentile float64, n int) bool { return n < Enough(percentile) }

// Enough is the fewest samples with which a percentile is not thin.
func Enough(percentile float64) int {
	if percentile <= 0 || percentile >= 100 {
		return 0
	}
	return int(min(math.Ceil((5-1e-6)*100/min(percentile, 100-percentile)), math.MaxInt32))
}

// Percentile interpolates linearly at rank p/100 × (n − 1) of sorted values, as
// NumPy and vLLM's benchmark do. An infinite neighbour makes it infinite.
func Percentile(sorted []float64, p float64) float64 {
	return PercentileOf(len(sorted), p, func(rank int) float64 { return sorted[rank] })
}

// PercentileOf is Percentile of n values that a function gives by rank.
func PercentileOf(n int, p float64, ranked func(int) float64) float64 {
	rank := p / 100 * float64(n-1)
	below := int(rank + 1e-9)
	weight, value := rank-float64(below), ranked(below)
	if weight < 1e-9 || math.IsInf(value, 0) {
		return value
	}
	return value + weight*(ranked(below+1)-value)
}

// Ratio is a over b, or nil if b is zero.
func Ratio[T int | float64](a, b T) *float64 {
	if b == 0 {
		return nil
	}
	return new(float64(a) / float64(b))
}

// ParseStatistic returns the percentile that a name such as "p95" or "max"
// stands for, and a negative number for "mean".
func ParseStatistic(name string) (percentile float64, ok bool) {
	if p, named := map[string]float64{"mean": -1, "min": 0, "max": 100, "p999": 99.9}[name]; named {
		return p, true
	}
	number, isPercentile := strings.CutPrefix(name, "p")
	p, err := strconv.ParseFloat(number, 64)
	return p, isPercentile && err == nil && p >= 0 && p <= 100
}
