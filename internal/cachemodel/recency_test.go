package cachemodel

import (
	"math/rand/v2"
	"testing"
)

func TestRecencyAnswersForEverySizeAsBoundedDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var recency Recency
	caches := map[int]*Bounded{}
	for _, size := range []int{3000, 20_000, 100_000} {
		caches[size] = NewBounded(size, 1)
	}
	var sent []Prompt
	for tag := range 3000 {
		var prompt Prompt
		if len(sent) > 0 && random.IntN(5) > 0 {
			earlier := sent[len(sent)-1-random.IntN(min(len(sent), 300))]
			prompt = append(prompt, earlier[:1+random.IntN(min(len(earlier), 8))]...)
		}
		r := Request{Prompt: prompt.then(random.Uint64(), 2+random.IntN(200)), Tag: tag}
		sent = append(sent, r.Prompt)
		ages := recency.Add(nil, r, 0)
		for size, cache := range caches {
			if got, want := Held(ages, size), serve(cache, r); got != want {
				t.Fatalf("request %d: %d tokens are held of %d, want %d", tag, got, size, want)
			}
		}
	}
}
