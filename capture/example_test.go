package capture_test

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/sanitize"
)

func Example() {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"model":"small","choices":[{"text":"Paris","finish_reason":"stop"}],
			"usage":{"prompt_tokens":6,"completion_tokens":1}}`)
	}))
	defer upstream.Close()
	out := must(os.MkdirTemp("", "traces"))
	defer os.RemoveAll(out)

	proxy := must(capture.New(capture.Config{
		Upstream: upstream.URL,
		Out:      out,
		Models:   []string{"small"}, // since this upstream has no /v1/models
		Key:      sanitize.NewKey(), // or sanitize.LoadKey, to keep it across restarts
		Logger:   slog.New(slog.DiscardHandler),
	}))
	server := httptest.NewServer(proxy)
	resp, err := http.Post(server.URL+"/v1/completions", "application/json",
		strings.NewReader(`{"model":"small","prompt":"The capital of France is"}`))
	if err != nil {
		log.Fatal(err)
	}
	must(io.ReadAll(resp.Body))
	resp.Body.Close()
	server.Close()
	if err := proxy.Close(); err != nil {
		log.Fatal(err)
	}

	file := must(os.Open(must(filepath.Glob(filepath.Join(out, "*.parquet")))[0]))
	defer file.Close()
	reader := must(format.NewReader(file))
	defer reader.Close()
	r := must(reader.Read())
	fmt.Println(r.Model, r.Outcome, *r.PromptTokens, "tokens; text kept:", strings.Contains(string(r.Body), "France"))
	// Output: small ok 6 tokens; text kept: false
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
