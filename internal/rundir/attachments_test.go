package rundir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/tokentape/tokentape/replay/result"
)

func TestScoresAreReadHoweverTheFileWasSaved(t *testing.T) {
	const results = `{"results": {
  "gsm8k": {"alias": "gsm8k", "sample_len": 1319, "exact_match,strict-match": 0.75, "exact_match_stderr,strict-match": 0.01},
  "wikitext": {"word_perplexity,none": 12.5, "word_perplexity_stderr,none": "N/A", "bleu,none": NaN, "ter,none": Infinity},
  "older": {"acc": 0.5, "acc_stderr": 0.02}
}, "config": {"limit": 5}}`
	want := []result.Score{{Task: "gsm8k", Metric: "exact_match (strict-match)", Value: 0.75, StandardError: new(0.01)}, {Task: "wikitext", Metric: "word_perplexity", Value: 12.5, StandardError: nil}, {Task: "older", Metric: "acc", Value: 0.5, StandardError: new(0.02)}}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(results)
	for text, want := range map[string][]result.Score{
		results: want, "\uFEFF\r\n" + strings.ReplaceAll(results, "\n", "\r\n"): want, wide: want,
		"INFO " + results: nil, `{"results": [1]}`: nil, "\xff\xfe\x00": nil, "": nil,
	} {
		path, dir := filepath.Join(t.TempDir(), "results.json"), t.TempDir()
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := Attach(At(dir), []string{path}); err != nil {
			t.Fatal(err)
		}
		got, err := ReadAttachments([]string{path})
		if diff := cmp.Diff(want, got.Scores); diff != "" || err != nil {
			t.Errorf("%q: %v (-want +got):\n%s", text, err, diff)
		}
		if kept, _ := os.ReadFile(filepath.Join(dir, AttachmentsDir, "results.json")); string(kept) != text {
			t.Errorf("%q was kept as %q", text, kept)
		}
	}
}
