package keyset

import (
	"math/rand/v2"
	"testing"

	"github.com/tokentape/tokentape/internal/base/mix"
)

func TestASetAgreesWithAMap(t *testing.T) {
	random, want := rand.New(rand.NewPCG(1, 2)), map[uint64]bool{}
	var s Set
	for range 100_000 {
		key := mix.Of(random.Uint64N(40_000))
		if random.IntN(100) == 0 {
			key = random.Uint64N(50) // zero, and keys that want one slot
		}
		if has, isNew := s.Has(key), s.Add(key); has != want[key] || isNew == has || !s.Has(key) {
			t.Fatalf("key %x: had it %v, new %v; want had it %v", key, has, isNew, want[key])
		}
		want[key] = true
	}
}
