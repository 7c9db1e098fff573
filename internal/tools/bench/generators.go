//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/process"
)

var pythonGenerators = []string{vLLM, guideLLM, aiPerf}

// tokenizer is that of the model which servers.sh downloads.
const tokenizer = "HuggingFaceTB/SmolLM2-135M-Instruct"

// generatorLimit bounds a load generator's start, and then its work.
const generatorLimit = 3 * time.Minute

// generator is a load generator that runs against a mock of its own.
type generator struct {
	*process.Process
	program  string
	upstream *mock.Server
	out      string // the folder of its results
}

// withGenerator replays a trace at its recorded times, for as long as use lasts.
func (b *bench) withGenerator(program string, trace traceFile, script mock.Script, use func(*generator) error) error {
	upstream, err := mock.Start(script)
	if err != nil {
		return err
	}
	defer upstream.Close()
	g := &generator{program: program, upstream: upstream, out: b.path(filepath.Base(program))}
	if err := os.Mkdir(g.out, 0o777); err != nil {
		return err
	}
	if g.Process, err = b.start(program, b.generatorCommand(g, trace)); err != nil {
		return err
	}
	defer g.Kill()
	if err := use(g); err != nil {
		return err
	}
	if n := upstream.Counts().Unstamped; n > 0 {
		progress("the kernel gave no time for %d arrivals, so the mock's own delay is in theirs", n)
	}
	return upstream.Err()
}

// generatorCommand has each peer's best settings for one core: one worker, no
// display, no scraping, and the server's token counts in place of its own.
func (b *bench) generatorCommand(g *generator, trace traceFile) *exec.Cmd {
	target := g.upstream.URL()
	switch g.program {
	case ours:
		return b.command(b.binary, "replay", trace.native, "--target", target, "--model", mock.Model, "--out", filepath.Join(g.out, "run"))
	case netHTTP:
		return b.role(netHTTP, trace.path, target, filepath.Join(g.out, resultsFile))
	}
	blocks, requests := fmt.Sprint(blockTokens), fmt.Sprint(trace.requests)
	var cmd *exec.Cmd
	switch g.program {
	case vLLM:
		cmd = b.python("vllm", "bench", "serve", "--base-url", target, "--model", mock.Model, "--tokenizer", tokenizer,
			"--dataset-name", "timed_trace", "--dataset-path", trace.path, "--num-prompts", requests,
			"--timed-trace-chunk-hash-size", blocks, "--timed-trace-sec-multiplier", "0.001",
			"--disable-tqdm", "--ready-check-timeout-sec", "0", "--num-warmups", "0",
			"--save-result", "--save-detailed", "--result-dir", g.out, "--result-filename", resultsFile)
	case guideLLM:
		cmd = b.python("guidellm", "run", "--profile", "kind=replay,schedule_turn=timestamp", "--disable-console",
			"--backend", "kind=openai_http,request_format=/v1/completions,http2=false,timeout_connect=600,model="+mock.Model+",target="+target,
			"--tokenizer", "kind=huggingface_auto,model="+tokenizer,
			"--data", "kind=mooncake,source.kind=json_file,time_scale=0.001,hash_id_block_size="+blocks+",source.path="+trace.path,
			"--output", "kind=json,path="+filepath.Join(g.out, resultsFile))
		cmd.Env = append(cmd.Env, "GUIDELLM__MAX_WORKER_PROCESSES=1", "HF_DATASETS_CACHE="+filepath.Join(g.out, "datasets"),
			fmt.Sprint("GUIDELLM__SCHEDULER_START_DELAY_NON_DISTRIBUTED=", trace.headStart.Seconds()))
	case aiPerf:
		cmd = b.python("aiperf", "profile", "--url", target, "--model", mock.Model, "--tokenizer", tokenizer,
			"--endpoint-type", "completions", "--streaming", "--use-server-token-count",
			"--input-file", trace.path, "--custom-dataset-type", "mooncake_trace", "--isl-block-size", blocks, "--fixed-schedule",
			"--workers-max", "1", "--record-processors", "1", "--ui-type", "none", "--no-gpu-telemetry", "--no-server-metrics",
			"--artifact-dir", g.out)
		cmd.Env = append(cmd.Env, "AIPERF_DATASET_MMAP_CACHE_ENABLED=false") // every run is a first one, as it is for the others
	}
	// What a peer leaves when it is killed goes with the run's other files.
	cmd.Env = append(cmd.Env, "TMPDIR="+b.dir)
	return cmd
}

// finish waits for the end. When tokentape lags it calls its run invalid, with exit code 3; here that is a figure like any other.
func (g *generator) finish(ctx context.Context) error {
	err := g.Wait(ctx, generatorLimit)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && g.program == ours && exit.ExitCode() == 3 {
		progress("tokentape called its run invalid; --keep keeps its log")
		return nil
	}
	return err
}

// awaitFirst returns the first request that the generator measures.
func (g *generator) awaitFirst(ctx context.Context, limit time.Duration) (mock.Request, error) {
	if err := g.Await(ctx, "send a request", limit, func() bool { return g.upstream.Counts().Arrived > 0 }); err != nil {
		return mock.Request{}, err
	}
	return g.upstream.Requests()[0], nil
}
