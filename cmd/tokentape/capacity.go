package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

func capacitySections(o *capacity.Options) []section {
	sections := replaySections(&o.Replay, replayflag.OneRun)
	for i := range sections {
		for j := range sections[i].options {
			o := &sections[i].options[j]
			o.fallback = cmp.Or(map[string]string{"cache": "warm", "question": result.QuestionCapacity}[o.name], o.fallback)
		}
	}
	return append([]section{{"0. Search", append([]option{
		{name: "by", set: toText(&o.By), fallback: capacity.ByUsers, usage: "`WHAT` to vary: users, speed, rate or concurrency; or class:NAME for the users of one class"},
		{name: "steps", set: toEach(&o.Steps, factorLike("1,2,4")), usage: "run this `LIST` of loads, such as 1,2,4, instead of searching"},
		{name: "start", set: toFactor(&o.Start, "2x"), fallback: "1, or the recorded rate", usage: "the first `LOAD` to try"},
		{name: "max-steps", set: toCount(&o.MaxSteps, 1), fallback: "8", usage: "stop after `N` steps, even if the bracket is wider than 10%"},
		{name: "headroom", set: toHeadroom(&o.Headroom), fallback: "20%", usage: "`SHARE` of the highest pass to keep in reserve"},
		{name: "demand", set: toDemand(o), fallback: "the recorded load", usage: "count the replicas needed for this `LOAD`"},
		{name: "cost-per-hour", set: toFactor(&o.CostPerHour, "2.5"), usage: "`PRICE` of the target, for the cost per million tokens"},
		{name: "no-predict", set: toSwitch(&o.NoPredict), isSwitch: true, usage: "do not start from a prediction, even if the trace has timings"},
	}, basisOptions(&o.Basis)...)}}, sections...)
}

func capacityCommand() *cli.Command {
	return &cli.Command{
		Name:        "capacity",
		Usage:       "find the highest load that meets your objectives",
		UsageText:   "tokentape capacity TRACE... --target URL --slo 'ttft.p95<2s' [options]",
		Description: traceHelp + "\nEach step is a replay of the whole selection. The exit code is 3 if none passes.",
		Flags: append(flagsOf(capacitySections(&capacity.Options{})), runOutFlag(),
			switchFlag("resume", "", "go on from the steps that a search with the same flags has finished in --out"),
			switchFlag("dry-run", "", "say how long the search would take, and contact no server"), requireFaithfulFlag(), forceFlag(), jsonFlag()),
		Action: runCapacity,
	}
}

func runCapacity(c *cli.Context) error {
	o := capacity.Options{Replay: replay.Config{Warmup: defaultWarmup}, Headroom: capacity.DefaultHeadroom}
	if err := readReplayConfig(c, &o.Replay, capacitySections(&o)); err != nil {
		return err
	}
	if o.Resume = c.Bool("resume"); o.Resume && !c.IsSet("out") {
		return usageErrorf("--resume needs --out, with the folder of the search")
	}
	if err := o.Check(); err != nil {
		return usageErrorf("%w", err)
	}
	if c.Bool("dry-run") {
		estimate, err := capacity.DryRun(c.Context, o)
		if err != nil {
			return err
		}
		return show(c, estimate, capacity.EstimateText)
	}
	warnings := warningLog{anyCount: true}
	o.Replay.LogWarning = warnings.first
	result, err := capacity.Find(c.Context, o)
	if result == nil {
		return err
	}
	result.Warnings = warnings.forSummary(c, result.Warnings)
	unshown := show(c, result, capacity.Text)
	return cmp.Or(err, unshown, checkSearch(c, result))
}

func checkSearch(c *cli.Context, r *capacity.Result) error {
	switch {
	case r.Interrupted:
		return exitError{errors.New("the search ended early"), exitCheckFailed}
	case r.HighestPass == nil:
		return exitError{errors.New("no load met the objectives"), exitCheckFailed}
	}
	return checkFaithful(c, r.Fidelity)
}

func toDemand(o *capacity.Options) func(string) error {
	return func(s string) error {
		o.DemandIsMultiple = strings.ContainsAny(s, "xX%")
		return toFactor(&o.Demand, "3x")(s)
	}
}

func toHeadroom(into *float64) func(string) error {
	return func(s string) error {
		if *into = 0; strings.TrimSuffix(s, "%") == "0" {
			return nil
		}
		return toFactor(into, "20%")(s)
	}
}
