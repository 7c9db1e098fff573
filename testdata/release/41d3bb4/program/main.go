// This program was written against commit 41d3bb4, and must run unchanged against
// every later one. It captures requests on their way to a server, sanitizes the
// trace and replays it. Its arguments are the server's URL and an empty folder.
package main

import (
	"context"
	"errors"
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
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/sanitize"
)

func main() {
	log.SetFlags(log.Lshortfile)
	server, dir := os.Args[1], os.Args[2]
	key := sanitize.NewKey()
	shape := filepath.Join(dir, "shape.parquet")
	sanitizeTrace(captureTrace(server, filepath.Join(dir, "raw"), key), shape, key)
	replayTrace(shape, server, dir)
}

func check(err error) {
	if err != nil {
		log.Output(2, err.Error())
		os.Exit(1)
	}
}

func captureTrace(server, dir string, key sanitize.Key) (path string) {
	proxy, err := capture.New(capture.Config{
		Upstream: server, Out: dir, Mode: "raw", Source: "released", Key: key,
		Encodings: []format.Encoding{format.JSONL}, Logger: slog.New(slog.DiscardHandler),
	})
	check(err)
	front := httptest.NewServer(proxy)
	for _, question := range []string{"Is it raining?", "Write to someone@example.com.", "How far is the coast?"} {
		body := fmt.Sprintf(`{"model":"tokentape-sim","max_tokens":4,"ignore_eos":true,"messages":[{"role":"user","content":%q}]}`, question)
		response, err := http.Post(front.URL+"/v1/chat/completions", "application/json", strings.NewReader(body))
		check(err)
		_, err = io.Copy(io.Discard, response.Body)
		check(errors.Join(err, response.Body.Close()))
	}
	for _, route := range []string{"GET /healthz", "GET /readyz", "GET /metrics", "POST /pause", "POST /resume"} {
		method, path, _ := strings.Cut(route, " ")
		answer := httptest.NewRecorder()
		proxy.Admin(nil).ServeHTTP(answer, httptest.NewRequest(method, path, nil))
		fmt.Println(route, answer.Code)
	}
	front.Close()
	check(proxy.Close())

	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	check(err)
	fmt.Println("files:", len(paths))
	return paths[0]
}

func sanitizeTrace(from, to string, key sanitize.Key) {
	in, err := os.Open(from)
	check(err)
	reader, err := format.NewReader(in)
	check(err)
	reader.SkipBad()
	out, err := os.Create(to)
	check(err)
	writer, err := format.NewWriter(out, format.Parquet)
	check(err)
	shaper, err := sanitize.New(key, "shape")
	check(err)
	redactor, err := sanitize.New(key, "redact")
	check(err)

	withText := map[string]int{}
	for {
		raw, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		shaped := shaper.Record(raw)
		check(writer.Write(shaped))
		for _, r := range []*format.Record{raw, shaped, redactor.Record(raw)} {
			withText[r.Mode] += strings.Count(string(r.Body), "someone@example.com")
		}
		fmt.Println("record:", shaped.V == format.Version, shaped.Kind, shaped.API, shaped.Source, shaped.Outcome, *shaped.Status, *shaped.OutputTokens)
	}
	check(errors.Join(shaper.Err(), redactor.Err(), writer.Close(), out.Close(), reader.Close(), in.Close()))
	fmt.Println("addresses:", withText, "replaced:", redactor.Replaced(), "skipped:", reader.Skipped().Records)
}

func replayTrace(trace, server, dir string) {
	ctx := context.Background()
	cfg := replay.Config{Traces: []string{trace}, Filter: replay.Filter{OnlyAPIs: []string{"chat"}}, Concurrency: 1}
	preview, err := replay.DryRun(ctx, cfg)
	check(err)
	fmt.Println("dry run:", preview.Scheduled)

	cfg.Target = server
	cfg.SLO = []string{"errors<1%"}
	cfg.Out = filepath.Join(dir, "run")
	result, err := replay.Run(ctx, cfg)
	check(err)
	fmt.Println("run:", result.Summary.Completed, *result.Summary.OutputTokens, result.Objectives.Met, result.Passed(), result.Contract.Load.Concurrency)
	_, err = os.Stat(filepath.Join(cfg.Out, "run.json"))
	check(err)

	prepared, err := replay.Prepare(ctx, replay.Config{Traces: cfg.Traces, Target: server, Plan: filepath.Join(dir, "plan.json")})
	check(err)
	fmt.Println("prepared:", prepared.Scheduled, filepath.Base(prepared.Plan.File))

	cfg.Cache = "lukewarm"
	_, err = replay.Run(ctx, cfg)
	fmt.Println("bad configuration:", errors.Is(err, replay.ErrConfig))
}
