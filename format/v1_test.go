package format

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func fixture(name string) []byte {
	return must(os.ReadFile(filepath.Join("..", "testdata", "format", name)))
}

// version1 is what the files in testdata/format/v1 hold. Neither may change.
func version1() []*Record {
	const noon = 1767268800_000000 // 2026-01-01T12:00:00Z
	return []*Record{
		{
			V: 1, ID: request(1).ID, Kind: "request", Arrival: noon + 400, Clock: "utc",
			Source: "gpu-1", SampleRate: new(0.25), API: "chat", Path: "/v1/chat/completions",
			Model: "démo/你好", Stream: new(true), Mode: "raw", KeyID: "k1",
			Session: "s2", ParentSession: "s1", ResponseID: "r2", PreviousResponseID: "r1",
			CacheSalt: "c1", Class: "batch", BodyState: "complete",
			Body:   []byte(`{"seed":9007199254740993,"messages":[{"role":"user","content":"Is a<b & é?"}]}`),
			Reply:  []byte(`{"role":"assistant","content":"Yes.\n"}`),
			Status: new(200), Outcome: "ok", FinishReason: "stop",
			PromptTokens: new(100), OutputTokens: new(7), ReasoningTokens: new(2), CachedTokens: new(96),
			TTFTMillis: new(200.125), E2EMillis: new(240.5), OutputEvents: new(3), Cache: "warm",
		},
		{
			V: 1, ID: request(2).ID, Kind: "request", Arrival: noon + 3100, Clock: "utc",
			Stream: new(false), BodyState: "absent", CachedTokens: new(0), TTFTMillis: new(0.0),
			Prefix: &Prefix{Scope: "import", BlockSize: 512, IDs: []uint64{0, 1<<53 + 1, math.MaxUint64}},
		},
		{
			V: 1, ID: request(3).ID, Kind: "request", Arrival: noon + 1_000400, Clock: "utc",
			Prefix: &Prefix{Scope: "import", BlockSize: 16, IDs: []uint64{}},
		},
		{
			V: 1, ID: request(4).ID, Kind: "gap", Arrival: noon + 2_000000, Clock: "utc", Source: "gpu-1",
			Gap: &Gap{Reason: "queue_full", Count: 12, From: noon + 2_000000, To: noon + 2_500001},
		},
	}
}

func TestVersion1FilesStillOpen(t *testing.T) {
	for _, name := range []string{"sample.jsonl", "sample.jsonl.zst", "sample.parquet"} {
		t.Run(name, func(t *testing.T) { wantRecords(t, fixture("v1/"+name), version1()...) })
	}
}

func TestJSONLIsWrittenAsVersion1Was(t *testing.T) {
	if got, want := encode(t, JSONL, version1()...), fixture("v1/sample.jsonl"); !bytes.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestFilesRewrittenByOtherToolsAreRead(t *testing.T) {
	for _, name := range []string{"duckdb.parquet", "duckdb-reordered.parquet", "pyarrow.parquet", "pyarrow-nanoseconds.parquet"} {
		t.Run(name, func(t *testing.T) { wantRecords(t, fixture("rewritten/"+name), version1()...) })
	}
	t.Run("blanked columns and milliseconds", func(t *testing.T) {
		want := version1()
		for _, r := range want {
			r.Reply, r.Prefix, r.Arrival = nil, nil, r.Arrival/1000*1000
		}
		wantRecords(t, fixture("rewritten/duckdb-blanked.parquet"), want...)
	})
}

func TestFilesThatWouldBeMisreadAreRefused(t *testing.T) {
	for name, want := range map[string]string{
		"pyarrow-int96.parquet":  "INT96",
		"duckdb-dropped.parquet": "lacks columns (cached_tokens, body)",
		"duckdb-struct.parquet":  `column "body"`,
		"duckdb-decimal.parquet": `row 1: field "ttft_ms"`,
		"duckdb-null.parquet":    `row 1: field "arrival" is missing`,
		"duckdb-newer.parquet":   "upgrade tokentape",
		"duckdb-other.parquet":   "not a tokentape trace",
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readAll(bytes.NewReader(fixture("rewritten/" + name)))
			wantError(t, err, want)
		})
	}
}
