package format

import (
	"math/rand/v2"
	"testing"
)

func TestRandomRecordsRoundTrip(t *testing.T) {
	eachEncoding(t, func(t *testing.T, enc Encoding) {
		for seed, count := range []int{0, 1, 2, 600} {
			rng := rand.New(rand.NewPCG(uint64(seed), 0))
			var records []*Record
			for n := range count {
				records = append(records, randomRecord(rng, n))
			}
			wantRecords(t, encode(t, enc, records...), records...)
		}
	})
}
