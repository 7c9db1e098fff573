package sanitize_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/format"
)

var update = flag.Bool("update", false, "write the golden files that are missing")

type vector struct {
	API       string          `json:"api"`
	KeyID     string          `json:"key_id,omitempty"`
	Session   string          `json:"session"`
	CacheSalt string          `json:"cache_salt,omitempty"`
	Body      json.RawMessage `json:"body"`
	Reply     json.RawMessage `json:"reply,omitempty"`
}

// Traces made by two releases under one key must share their prefixes. So a
// failure here calls for a new format version, not for new golden files.
func TestGoldenShapes(t *testing.T) {
	inputs := must(filepath.Glob("../testdata/shape/*.json"))
	if len(inputs) == 0 {
		t.Fatal("no vectors")
	}
	for _, path := range inputs {
		var in vector
		if err := json.Unmarshal(must(os.ReadFile(path)), &in); err != nil {
			t.Fatal(err)
		}
		out := shaper.Record(&format.Record{API: in.API, Session: in.Session, Body: in.Body, Reply: in.Reply})
		got := append(must(json.MarshalIndent(vector{out.API, out.KeyID, out.Session, out.CacheSalt, out.Body, out.Reply}, "", "  ")), '\n')

		golden := strings.TrimSuffix(path, ".json") + ".golden"
		if _, err := os.Stat(golden); err != nil && *update {
			if err := os.WriteFile(golden, got, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want := bytes.ReplaceAll(must(os.ReadFile(golden)), []byte("\r\n"), []byte("\n"))
		if diff := cmp.Diff(string(want), string(got)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", golden, diff)
		}
	}
}
