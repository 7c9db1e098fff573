package main

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"testing"
)

// People compare runs of one generated trace across releases.
func TestPlainNumbersGenerateTheReleasedBytes(t *testing.T) {
	for flags, want := range map[string]string{
		"": "36d3d70c485049e4",
		"--requests 50 --turns 3 --context-tokens 400 --shared-prefix-tokens 256 --seed 7": "e1e6a02c70c9385d",
		"--api completions --shared-prefix-tokens 100 --max-tokens 7 --rate 2.5":           "b811dc5ac57dbf8c",
	} {
		app, written := newApp(), sha256.New()
		app.Writer = written
		if err := app.RunContext(t.Context(), strings.Fields("tokentape generate --out - "+flags)); err != nil {
			t.Fatal(err)
		}
		if got := hex.EncodeToString(written.Sum(nil)[:8]); got != want {
			t.Errorf("%q: the trace's digest is %s, want %s", flags, got, want)
		}
	}
}
