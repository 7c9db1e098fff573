package inspect_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/workload"
)

// The sample is two conversations of three turns. Its files may not change.
func TestVersion2FilesStillOpen(t *testing.T) {
	for _, name := range []string{"sample.jsonl", "sample.jsonl.zst", "sample.parquet"} {
		records, err := source.Open(t.Context(), []string{filepath.Join("..", "..", "testdata", "format", "v2", name)}, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer records.Close()
		loaded, err := workload.Load(t.Context(), records)
		if err != nil {
			t.Fatal(err)
		}
		p := inspect.Describe(loaded, nil)
		const reuseOfTheText = 0.8279
		if p.Requests != 6 || p.Sessions != 2 || len(p.Skips) > 0 || *p.PromptTokens != 30840 || math.Abs(*p.PrefixReuse-reuseOfTheText) > 1e-4 {
			t.Errorf("%s: %d requests in %d sessions, %d tokens, reuse %v, skips %v", name, p.Requests, p.Sessions, *p.PromptTokens, *p.PrefixReuse, p.Skips)
		}
	}
}
