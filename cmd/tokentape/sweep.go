package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/sweep"
	"github.com/tokentape/tokentape/internal/sweep/launch"
	"github.com/tokentape/tokentape/replay"
)

// toAnother appends what a parser makes of each value.
func toAnother[T any](into *[]T, parse func(string) (T, error)) func(string) error {
	return func(s string) error {
		value, err := parse(s)
		*into = append(*into, value)
		return err
	}
}

// searchOptions are those of capacity's own flags that a sweep passes on.
func searchOptions(o *capacity.Options) []section {
	own := keepOptions(capacitySections(o)[:1], func(o option) bool { return o.name != "cost-per-hour" })
	own[0].title = "7. With --capacity"
	return own
}

func sweepSections(o *sweep.Options) []section {
	toApply := func(s string) (err error) {
		o.Apply, err = launch.Parse(s)
		return err
	}
	own := section{"0. Sweep", []option{
		{name: "serve", set: toAnother(&o.Serve, launch.Parse), repeatable: true, scrubbed: true, usage: "`COMMAND` that runs a server, with {port} and each {NAME}; give several to try several engines"},
		{name: "apply", set: toApply, scrubbed: true, usage: "`COMMAND` that sets up the server at --target and then ends, such as a helm upgrade with --wait"},
		{name: "vary", set: toAnother(&o.Vary, sweep.ParseVariable), repeatable: true, scrubbed: true, usage: "`NAME=A,B`: the values that {NAME} takes; several multiply"},
		{name: "capacity", set: toSwitch(&o.Capacity), isSwitch: true, usage: "search for each setting's highest load, and not just replay"},
		{name: "cost-per-hour", set: toAnother(&o.Prices, sweep.ParsePrice), repeatable: true, usage: "`PRICE` of every setting, or NAME=VALUE:PRICE of some"},
	}}
	sections := keepOptions(replaySections(&o.Search.Replay, 0), func(o option) bool { return o.name != "fail-fast" })
	reword(sections, "repeat", "1", "run each setting `N` times, in turn, with a new server each time")
	reword(sections, "target", "http://127.0.0.1:{port}", "`URL` of the server, which may hold {port} and any {NAME}")
	reword(sections, "wait-ready", replayflag.DefaultWaitReady, "longest `TIME` for a server to start")
	return slices.Concat([]section{own}, sections, searchOptions(&o.Search))
}

func reword(sections []section, name, fallback, usage string) {
	for _, s := range sections {
		if i := slices.IndexFunc(s.options, func(o option) bool { return o.name == name }); i >= 0 {
			s.options[i].fallback, s.options[i].usage = fallback, usage
		}
	}
}

func sweepCommand() *cli.Command {
	return &cli.Command{
		Name:      "sweep",
		Usage:     "try server settings on the same traffic, and rank them",
		UsageText: "tokentape sweep TRACE... --serve COMMAND --vary NAME=A,B [options]\ntokentape sweep TRACE... --apply COMMAND --target URL --vary NAME=A,B [options]",
		Description: traceHelp + "\nNo shell runs a command, so each value stays one argument.\n" +
			"The exit code is 3 if the best setting misses the objectives, or the sweep ends early.",
		Flags: append(flagsOf(sweepSections(&sweep.Options{})), runOutFlag(),
			switchFlag("resume", "", "keep the runs that a sweep with the same flags has finished in --out"),
			switchFlag("dry-run", "", "show the commands and how long they would take, and start nothing"), forceFlag(), jsonFlag()),
		Action: runSweep,
	}
}

func runSweep(c *cli.Context) error {
	o := sweep.Options{Search: capacity.Options{Replay: replay.Config{Warmup: defaultWarmup}, Headroom: capacity.DefaultHeadroom}}
	if err := readReplayConfig(c, &o.Search.Replay, sweepSections(&o)); err != nil {
		return err
	}
	if o.Search.Resume = c.Bool("resume"); o.Search.Resume && !c.IsSet("out") {
		return usageErrorf("--resume needs --out, with the folder of the sweep")
	}
	for _, search := range searchOptions(&o.Search)[0].options {
		if search.isSet(c) && !o.Capacity {
			return usageErrorf("--%s needs --capacity", search.name)
		}
	}
	if err := o.Check(); err != nil {
		return usageErrorf("%w", err)
	}
	if c.Bool("dry-run") {
		estimate, err := sweep.DryRun(c.Context, o)
		if err != nil {
			return err
		}
		return show(c, estimate, sweep.EstimateText)
	}
	warnings := warningLog{anyCount: true}
	o.Search.Replay.LogWarning = warnings.first
	hurry, stop := onSecondSignal(c.Context)
	defer stop()
	o.Hurry = hurry
	result, err := sweep.Run(c.Context, o)
	if result == nil {
		return err
	}
	return cmp.Or(err, show(c, result, sweep.Text), checkSweep(result))
}

func checkSweep(r *sweep.Result) error {
	best := r.Best()
	switch {
	case r.Interrupted:
		return exitError{errors.New("the sweep ended early"), exitCheckFailed}
	case len(best) == 0:
		return exitError{errors.New("no setting could be measured"), exitCheckFailed}
	case best[0].MeetsSLO != nil && !*best[0].MeetsSLO:
		return exitError{errors.New("the best setting missed the objectives"), exitCheckFailed}
	}
	return nil
}

// onSecondSignal keeps a second signal from ending the process, which would leave a server running.
// It closes a channel instead. Nor may a closed pipe end it.
func onSecondSignal(ctx context.Context) (hurry <-chan struct{}, stop func()) {
	signals, pipes := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	signal.Notify(pipes, syscall.SIGPIPE)
	second, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer cancel()
		for range 2 {
			select {
			case <-signals:
			case <-second.Done():
			}
		}
	}()
	return second.Done(), func() {
		signal.Stop(signals)
		signal.Stop(pipes)
		cancel()
	}
}
