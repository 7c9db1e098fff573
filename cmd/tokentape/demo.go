package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/cli/demo"
	"github.com/tokentape/tokentape/internal/explain"
	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/sanitize"
)

const demoTrace, demoParquet = "trace.jsonl.zst", "trace.parquet"

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:      "demo",
		Usage:     "capture and replay traffic against the built-in simulator",
		UsageText: "tokentape demo [--out FOLDER]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "out", Usage: "`FOLDER` for the trace and the results", DefaultText: "runs/TIME"},
			forceFlag(), jsonFlag(),
		},
		Action: runDemo,
	}
}

func runDemo(c *cli.Context) error {
	if err := noArgs(c); err != nil {
		return err
	}
	dir := cmp.Or(c.String("out"), rundir.DefaultDir(time.Now()))
	tracePath := storage.Join(dir, demoTrace)
	// A bucket that cannot be asked is reported in staging.
	if taken, _ := storage.Exists(c.Context, tracePath); taken && !c.Bool("force") {
		return fmt.Errorf("%s exists; choose another --out, or pass --force to replace it", tracePath)
	}
	out, err := rundir.Stage(c.Context, dir, c.Bool("force"), c.App.ErrWriter)
	if err != nil {
		return err
	}
	defer out.Close()
	staging, err := out.Folder()
	if err != nil {
		return err
	}
	traces := staging.Local
	if storage.IsRemote(dir) { // capture needs a real folder, and the traffic is simulated
		if traces, err = os.MkdirTemp("", "tokentape-demo-*"); err != nil {
			return err
		}
		defer os.RemoveAll(traces)
	}
	stagedTrace := filepath.Join(traces, demoTrace)

	simulator := sim.New(sim.Config{})
	defer simulator.Close()
	return whileServing(c.Context, simulator, func(simulatorURL string) error {
		demoStep(c, "Capturing %d conversations of %d turns on their way to a simulated vLLM", demo.Users, demo.Turns)
		if err := captureDemo(c.Context, simulatorURL, traces); err != nil {
			return err
		}

		if err := describeDemo(c, stagedTrace, shellQuote(tracePath)); err != nil {
			return err
		}

		command := fmt.Sprintf("tokentape replay %s --target %s --speed 2x", shellQuote(tracePath), simulatorURL)
		demoStep(c, "%s", command)
		result, err := replay.Run(c.Context, replay.Config{
			Traces: []string{stagedTrace}, Target: simulatorURL, Speed: 2, Warmup: defaultWarmup,
			Out: dir, Staging: staging, Command: command, Log: c.App.ErrWriter,
		})
		if err == nil && rundir.BrokenOff(result) {
			result.Contract.Output.Dir = out.Unfinished(c.Context)
		}
		if err == nil {
			err = out.Publish(c.Context, func(to *storage.Folder) error { return stageDemoTraces(c.Context, traces, to) })
		}
		return showRun(c, result, err)
	})
}

func demoStep(c *cli.Context, format string, args ...any) {
	fmt.Fprintf(c.App.ErrWriter, "\n== "+format+"\n", args...)
}

// describeDemo shows what inspect and explain make of the trace, which will have another name.
func describeDemo(c *cli.Context, path, name string) error {
	out := c.App.Writer
	if c.Bool("json") {
		out = io.Discard
	}
	demoStep(c, "tokentape inspect %s --by class (simulated traffic; the trace holds no text)", name)
	records, loaded, err := openWorkload(c, []string{path}, reading{})
	if err != nil {
		return err
	}
	defer records.Close()
	if err := report.Profile(out, inspect.DescribeSome(loaded, records.Warnings(), nil, "class")); err != nil {
		return err
	}
	demoStep(c, "tokentape explain %s (one team put a clock in its system prompt)", name)
	explained, err := explain.Explain(c.Context, loaded, explain.Options{Replay: "tokentape replay " + name})
	if err != nil {
		return err
	}
	return explain.Text(out, explained)
}

// stageDemoTraces adds them to the run, unless they were captured there.
func stageDemoTraces(ctx context.Context, dir string, to *storage.Folder) error {
	for _, name := range []string{demoTrace, demoParquet} {
		if to.Has(name) {
			continue
		}
		if err := rundir.CopyFile(ctx, filepath.Join(dir, name), to, name); err != nil {
			return err
		}
	}
	return nil
}

// captureDemo leaves the trace in dir under fixed names.
func captureDemo(ctx context.Context, upstream, dir string) error {
	segments, err := os.MkdirTemp(dir, ".capture")
	if err != nil {
		return err
	}
	defer os.RemoveAll(segments)
	proxy, err := capture.New(capture.Config{
		Upstream: upstream, Out: segments, Source: "demo", ClassHeader: demo.ClassHeader, Key: sanitize.NewKey(), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	err = whileServing(ctx, proxy, func(url string) error { return demo.Chat(ctx, url, sim.DefaultModel) })
	if err := cmp.Or(err, proxy.Close()); err != nil {
		return err
	}
	files, err := os.ReadDir(segments)
	if err != nil {
		return err
	}
	for _, f := range files {
		name := demoTrace
		if strings.HasSuffix(f.Name(), ".parquet") {
			name = demoParquet
		}
		if err := os.Rename(filepath.Join(segments, f.Name()), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// whileServing serves a handler on loopback for as long as use runs.
func whileServing(ctx context.Context, handler http.Handler, use func(url string) error) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error, 1)
	go func() { served <- serve(ctx, listener, handler) }()
	err = use("http://" + listener.Addr().String())
	stop()
	return cmp.Or(err, <-served)
}
