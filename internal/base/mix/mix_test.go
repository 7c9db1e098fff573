package mix

import (
	"math"
	"testing"
)

// Seeded runs repeat only while these hold. Both are their algorithms' published first values.
func TestValuesAreStable(t *testing.T) {
	if Of(0) != 0xE220A8397B1DCDAF || String("") != 0xEF46DB3751D8E999 {
		t.Errorf("got %x and %x", Of(0), String(""))
	}
}

func TestSmallValuesSpreadEvenly(t *testing.T) {
	seen := map[uint64]bool{}
	var tenths [10]int
	for a := range uint64(100) {
		for b := range uint64(100) {
			seen[Of(a, b)] = true
			tenths[int(10*Fraction(Of(a, b)))]++
		}
	}
	for _, n := range tenths {
		if n < 880 || n > 1120 || len(seen) != 100*100 {
			t.Fatalf("%d distinct values, spread as %v", len(seen), tenths)
		}
	}
	if Fraction(math.MaxUint64) >= 1 {
		t.Error("a fraction reaches 1")
	}
}
