package stats

import (
	"encoding/json"
	"math"
	"testing"
)

func TestPercentilesInterpolateBetweenRanks(t *testing.T) {
	inf := math.Inf(1)
	for _, c := range []struct {
		sorted  []float64
		p, want float64
	}{
		{[]float64{7}, 99, 7},
		{[]float64{10, 20, 30, 40}, 0, 10},
		{[]float64{10, 20, 30, 40}, 50, 25},
		{[]float64{10, 20, 30, 40}, 75, 32.5},
		{[]float64{10, 20, 30, 40}, 100, 40},
		{[]float64{10, 20, inf}, 50, 20},
		{[]float64{10, 20, inf}, 51, inf},
		{[]float64{10, inf, inf}, 90, inf},
	} {
		if got := Percentile(c.sorted, c.p); got != c.want {
			t.Errorf("p%v of %v is %v, want %v", c.p, c.sorted, got, c.want)
		}
	}
}

func TestUnknownValuesAreLeftOutAndNeverZero(t *testing.T) {
	var s Sample
	s.Add(nil)
	s.AddCount(nil)
	const want = `{"count":0,"mean":null,"p50":null,"p90":null,"p95":null,"p99":null,"p999":null,"max":null}`
	if got, err := json.Marshal(s.Describe()); string(got) != want {
		t.Errorf("an empty sample is %s, %v", got, err)
	}
	s.Add(new(9.0))
	s.AddCount(new(0))
	if d := s.Describe(); d.Count != 2 || *d.Mean != 4.5 || *d.Max != 9 {
		t.Errorf("9 and 0 have count %d, mean %v and max %v", d.Count, *d.Mean, *d.Max)
	}
	if r := Ratio(1, 0); r != nil {
		t.Errorf("1 over 0 is %v", *r)
	}
}
