package cachemodel_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/workload"
)

func mooncakeRequests(t testing.TB) (requests []cachemodel.Request) {
	const name = "mooncake_conversation_trace.jsonl"
	folder := os.Getenv("TOKENTAPE_TEST_DATA")
	if folder == "" {
		t.Skip("set TOKENTAPE_TEST_DATA to a folder that holds " + name)
	}
	records, err := source.Open(t.Context(), []string{filepath.Join(folder, name)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	loaded, err := workload.Load(t.Context(), records)
	if err != nil {
		t.Fatal(err)
	}
	for r := range loaded.Scan {
		var prompt cachemodel.Prompt
		for _, step := range r.Path(workload.Variant{}) {
			prompt = append(prompt, cachemodel.Step{Key: step.Key, End: step.End})
		}
		requests = append(requests, cachemodel.Request{Prompt: prompt, OutputTokens: r.OutputTokens})
	}
	return requests
}

// cachedPercent serves requests one after another.
func cachedPercent(cache *cachemodel.Bounded, requests []cachemodel.Request) float64 {
	cached, sent := 0, 0
	for _, r := range requests {
		hit, lease := cache.Admit(r)
		cache.Release(lease)
		cached += hit
		sent += r.Prompt.Tokens()
	}
	return 100 * float64(cached) / float64(sent)
}

// The figures are those of a plain LRU pool of 512-token blocks, worked out without
// tokentape. There a partial block is cached and a reply is not, so vLLM's rules
// move them by about a point.
func TestMooncakeHitsAreThoseOfAnIndependentModel(t *testing.T) {
	requests := mooncakeRequests(t)
	for blocks, want := range map[int]float64{1000: 4.5, 10000: 21.6, 30000: 33.2, 50000: 36.2, 1 << 21: 37.4} {
		for _, blockSize := range []int{512, 16} {
			got := cachedPercent(cachemodel.NewBounded(blocks*512, blockSize), requests)
			t.Logf("%d tokens in blocks of %d: %.2f%% cached, beside %.1f%%", blocks*512, blockSize, got, want)
			if math.Abs(got-want) > 1.5 {
				t.Error("that is more than 1.5 points off")
			}
		}
	}
}

func BenchmarkMooncake(b *testing.B) {
	requests := mooncakeRequests(b)
	b.ReportAllocs()
	for b.Loop() {
		cachedPercent(cachemodel.NewBounded(10000*512, 16), requests)
	}
}
