package main

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay"
)

const defaultWarmup = 10

func replayCommand() *cli.Command {
	return &cli.Command{
		Name:  "replay",
		Usage: "send a trace to a server again, and measure it",
		UsageText: "tokentape replay TRACE... --target URL [--speed 2x] [options]\n" +
			"tokentape replay --plan PLAN --shard I/N --start-at TIME --out FOLDER",
		Description: traceHelp + "\nThe exit code is 3 if the run is invalid or misses an --slo.",
		Flags: append(flagsOf(append(replaySections(&replay.Config{}, 0), replySection(&replyOptions{}), shardSection(&replay.Config{}, &shardOptions{}))),
			runOutFlag(),
			switchFlag("dry-run", "", "say what would be sent, and contact no server"),
			requireFaithfulFlag(), verboseFlag(), forceFlag(), jsonFlag()),
		Action: runReplay,
	}
}

func runReplay(c *cli.Context) error {
	var cfg replay.Config
	var replies replyOptions
	var shards shardOptions
	if !c.IsSet("plan") {
		cfg.Warmup = defaultWarmup
	}
	if err := readReplayConfig(c, &cfg, append(replaySections(&cfg, 0), replySection(&replies), shardSection(&cfg, &shards))); err != nil {
		return err
	}
	if err := shards.configure(c, &cfg); err != nil {
		return err
	}
	if err := replies.configure(&cfg); err != nil {
		return err
	}
	var warnings warningLog
	cfg.LogWarning = warnings.first
	if plan := replay.Prepare; c.Bool("dry-run") || c.IsSet("prepare") {
		if c.Bool("dry-run") {
			plan = replay.DryRun
		}
		preview, err := plan(c.Context, cfg)
		if err != nil {
			return err
		}
		preview.Warnings = warnings.forSummary(c, preview.Warnings)
		return show(c, preview, report.Preview)
	}
	result, err := replay.Run(c.Context, cfg)
	if result != nil {
		result.Warnings = warnings.forSummary(c, result.Warnings)
	}
	return showRun(c, result, err)
}

// showRun prints a run's figures, even if they could not be saved.
func showRun(c *cli.Context, result *replay.Result, err error) error {
	if result == nil {
		return err
	}
	if err != nil {
		result.Contract.Output.Dir = "" // they are not there, and the error says why
	}
	text := report.Text
	if c.Bool("verbose") {
		text = report.Verbose
	}
	unshown := show(c, result, text)
	return cmp.Or(err, unshown, checkRun(c, result))
}

func readReplayConfig(c *cli.Context, cfg *replay.Config, sections []section) (err error) {
	cfg.Stdin, cfg.Log = c.App.Reader, c.App.ErrWriter
	cfg.Out, cfg.Force = cmp.Or(c.String("out"), rundir.DefaultDir(time.Now())), c.Bool("force")
	cfg.APIKey = cmp.Or(os.Getenv("TOKENTAPE_API_KEY"), os.Getenv("VLLM_API_KEY"))
	if err := readOptions(c, sections); err != nil {
		return err
	}
	cfg.Command = repeatCommand(c, sections)
	if cfg.Plan == "" || c.Args().Present() {
		cfg.Traces, err = traceArgs(c)
	}
	return err
}

func checkRun(c *cli.Context, r *replay.Result) error {
	switch {
	case !r.Valid:
		return exitError{errors.New("the run is invalid: " + r.InvalidReasons[0]), exitCheckFailed}
	case !r.Passed():
		return exitError{errors.New("the run missed its objectives"), exitCheckFailed}
	}
	return checkFaithful(c, evaluate.FaithfulnessOf(r))
}

func verboseFlag() cli.Flag {
	return switchFlag("verbose", "", "print every figure of a run, and not only the main and the abnormal ones")
}

func requireFaithfulFlag() cli.Flag {
	return switchFlag("require-faithful", "", "exit with 3 unless the server is known to have got the recorded work")
}

func checkFaithful(c *cli.Context, f evaluate.Faithfulness) error {
	if objection := f.Objection(); objection != "" && c.Bool("require-faithful") {
		return exitError{errors.New(objection), exitCheckFailed}
	}
	return nil
}
