// Package mix derives seeds and keys from one another. It is stable across
// runs and machines, and no protection for secrets.
package mix

import "github.com/cespare/xxhash/v2"

// Of combines values, in order, into one that looks random.
func Of(values ...uint64) uint64 {
	var h uint64
	for _, v := range values {
		// SplitMix64's finalizer.
		h = (h ^ v) + 0x9E3779B97F4A7C15
		h = (h ^ h>>30) * 0xBF58476D1CE4E5B9
		h = (h ^ h>>27) * 0x94D049BB133111EB
		h ^= h >> 31
	}
	return h
}

// String turns a string into a value for Of.
func String(s string) uint64 { return xxhash.Sum64String(s) }

// Fraction spreads a value from Of evenly over [0, 1).
func Fraction(v uint64) float64 { return float64(v>>11) / (1 << 53) }
