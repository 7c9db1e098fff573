package inspect

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/workload"
)

func describeFile(t testing.TB, name string) *Profile {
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
	return Describe(loaded, records.Warnings())
}

// The figures were counted from the files without tokentape.
func TestPublicTraces(t *testing.T) {
	type figures struct {
		requests               int
		span                   float64
		prompt, output, reused int
	}
	for name, want := range map[string]figures{
		"mooncake_conversation_trace.jsonl": {12031, 3536.999, 144793823, 4122048, 54098411},
		"azure_2023_code.csv":               {8819, 3435.948056, 18059974, 245896, -1},
		"weka_trace_0002.json":              {33, 2074, 1508817, 18463, 1409280},
	} {
		p := describeFile(t, name)
		got := figures{p.Requests, *p.Duration, *p.PromptTokens, *p.OutputTokens, -1}
		if p.PrefixReuse != nil {
			got.reused = int(math.Round(*p.PrefixReuse * float64(got.prompt)))
		}
		if got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func BenchmarkMooncake(b *testing.B) {
	for b.Loop() {
		describeFile(b, "mooncake_conversation_trace.jsonl")
	}
}
