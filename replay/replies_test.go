package replay

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/sanitize"
)

const replyTrace = `{"v":1,"id":"00000000-0000-7000-8000-000000000001","kind":"request","arrival":0,"clock":"none","api":"chat","model":"m","mode":"redact","output_tokens":9,"body":{"messages":[{"role":"user","content":"who do I write to"}],"temperature":0.9,"n":2,"max_tokens":50,"stop":["END"]}}
{"v":1,"id":"00000000-0000-7000-8000-000000000002","kind":"request","arrival":1,"clock":"none","api":"chat","model":"m","mode":"redact","output_tokens":9,"body":{"messages":[{"role":"user","content":"as json"}],"response_format":{"type":"json_object"}}}
`

// The server ignores cache_salt, so only a marker could have salted the prompts.
func TestSavedRepliesAreRedactedAndComeFromUnchangedGreedyRequests(t *testing.T) {
	var mu sync.Mutex
	var measured []gjson.Result
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("X-Tokentape-Phase") == "measure" {
			mu.Lock()
			defer mu.Unlock()
			measured = append(measured, gjson.ParseBytes(body))
		}
		fmt.Fprint(w, `{"choices":[{"message":{"content":"write to ada.private@mailbox.org"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":5}}`)
	}))
	defer server.Close()
	dir := t.TempDir()
	path, out := filepath.Join(dir, "corpus.jsonl"), filepath.Join(dir, "run")
	if err := os.WriteFile(path, []byte(replyTrace), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg := Config{Traces: []string{path}, Target: server.URL, Out: out, SaveReplies: must(sanitize.New(sanitize.NewKey(), "redact"))}
	record := must(Run(t.Context(), cfg))

	load := record.Contract.Load
	equal(t, "cache, lengths, greedy and concurrency", []any{load.Cache, load.OutputLength, load.Greedy, load.Concurrency}, []any{"keep", "natural", true, 1})
	equal(t, "first request", measured[0].Get(`[messages.0.content,temperature,max_tokens,stop,n,ignore_eos,cache_salt]`).Raw, `["who do I write to",0,50,["END"]]`)

	replies := must(rundir.ReadReplies(rundir.At(out)))
	equal(t, "invalid JSON", []bool{replies[0].InvalidJSON, replies[1].InvalidJSON}, []bool{false, true})
	if text := string(replies[0].Reply); !strings.Contains(text, "write to ") || strings.Contains(text, "ada.private") || replies[0].KeyID == "" {
		t.Errorf("saved as %s under key %q", text, replies[0].KeyID)
	}

	cfg.SaveReplies, cfg.Force = must(sanitize.New(sanitize.NewKey(), "raw")), true
	if _, err := Run(t.Context(), cfg); !errors.Is(err, ErrConfig) {
		t.Errorf("through a raw sanitizer: %v", err)
	}
	cfg.SaveReplies = nil
	must(Run(t.Context(), cfg))
	equal(t, "replies left by the run that was replaced", len(must(rundir.ReadReplies(rundir.At(out)))), 0)
}
