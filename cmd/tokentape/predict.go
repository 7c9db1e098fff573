package main

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/internal/predict/modelsize"
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
)

func basisOptions(b *predict.Basis) []option {
	return []option{
		{name: "calibrate", set: toList(&b.Calibrate), repeatable: true, usage: "predict from the timings of this `TRACE_OR_RUN`, and not from the trace's own"},
		{name: "profile", set: toText(&b.Profile), usage: "predict from the costs in this `FILE`, which predict --save-profile wrote"},
	}
}

func toCacheSize(into *modelsize.Size) func(string) error {
	return func(s string) (err error) {
		*into, err = modelsize.ParseSize(s)
		return err
	}
}

// These are likelier to be one number with its thousands apart than a list of tiny values.
var (
	groupedSize   = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+$`)
	groupedBudget = regexp.MustCompile(`^[1-9]\d?,\d{3}$`)
)

func notGrouped(grouped *regexp.Regexp, set func(string) error) func(string) error {
	return func(s string) error {
		if grouped.MatchString(s) {
			return errors.New("commas divide a list, so write one number without them")
		}
		return set(s)
	}
}

// trafficSections are those of replay's flags that mean the same to predict.
func trafficSections(o *predict.Options) []section {
	return keepOptions(replaySections(&o.Replay, replayflag.Live), func(o option) bool {
		return !slices.Contains([]string{"users", "speed", "cache-tokens"}, o.name)
	})
}

func predictSections(o *predict.Options) []section {
	const recorded = "as calibrated, else "
	counts := func(into *int) func(string) error { return toCount(into, 1) }
	routings := func(into *string) func(string) error { return toChoice(into, cachemodel.Routings...) }
	return append([]section{
		{"0. Scenarios: each list has commas between its items, and the lists multiply", []option{
			{name: "users", set: toEach(&o.Users, factorLike("1x,2x,3x")), fallback: "1x", usage: "`FACTORS`: 2x sends twice the sessions at the recorded pace"},
			{name: "speed", set: toEach(&o.Speeds, factorLike("1x,2x,3x")), fallback: "1x", usage: "`FACTORS`: 2x sends the same requests in half the time"},
			{name: "fleet", set: toEach(&o.Fleets, counts), fallback: "as recorded, else 1", usage: "`COUNTS` of replicas"},
			{name: "routing", set: toEach(&o.Routings, routings), fallback: "round-robin", usage: "`POLICIES`: round-robin, random, least-loaded, session or prefix"},
			{name: "cache-tokens", set: notGrouped(groupedSize, toEach(&o.CacheSizes, toCacheSize)), fallback: recorded + "inf", usage: "`SIZES` of each replica's KV cache, such as 500k,4M,inf or 40GiB"},
			{name: "offload-tokens", set: notGrouped(groupedSize, toEach(&o.OffloadSizes, toCacheSize)), fallback: "0", usage: "`SIZES` of each replica's tier in CPU memory"},
			{name: "model-config", set: toText(&o.ModelConfig), usage: "the model's config.json `FILE`, for sizes in bytes"},
			{name: "max-num-seqs", set: toEach(&o.MaxSeqs, counts), fallback: recorded + "256", usage: "`COUNTS` of requests that a replica runs at once"},
			{name: "max-num-batched-tokens", set: notGrouped(groupedBudget, toEach(&o.BatchedTokens, counts)), fallback: recorded + "2048", usage: "`COUNTS` of tokens in a step"},
		}},
		{"0. Timings", append(basisOptions(&o.Basis),
			option{name: "cache-only", set: toSwitch(&o.CacheOnly), isSwitch: true, usage: "use no timings: serve each request at once, in order, and predict only the hits"})},
		{"0. With --slo, the replicas needed", []option{
			{name: "demand", set: toFactor(&o.Demand, "3x"), fallback: "1x", usage: "count the replicas for this `MULTIPLE` of the recorded traffic"},
			{name: "headroom", set: toHeadroom(&o.Headroom), fallback: "20%", usage: "`SHARE` of the fleet's capacity to keep in reserve"},
			{name: "cost-per-hour", set: toFactor(&o.CostPerHour, "2.5"), usage: "`PRICE` of one replica"},
		}},
	}, trafficSections(o)...)
}

func predictCommand() *cli.Command {
	return &cli.Command{
		Name:  "predict",
		Usage: "say how many replicas some traffic needs, and what a larger cache or another routing would do",
		UsageText: "tokentape predict TRACE... --slo 'ttft.p95<2s' --demand 3x [options]\n" +
			"tokentape predict TRACE... --cache-only --cache-tokens 1M,4M --fleet 4 --routing round-robin,prefix",
		Description: traceHelp + "\nIt contacts no server: it fits a model of vLLM to measured timings, and plays the trace on that.",
		Flags: append(flagsOf(predictSections(&predict.Options{})),
			&cli.StringFlag{Name: "out", Usage: "write prediction.json and the page to `FOLDER`"},
			fileFlag("html", "a page with charts"), fileFlag("save-profile", "the fitted costs"), forceFlag(), jsonFlag()),
		Action: runPredict,
	}
}

func runPredict(c *cli.Context) (err error) {
	o := predict.Options{Headroom: capacity.DefaultHeadroom, Curves: c.IsSet("html") || c.IsSet("out")}
	o.Replay.Stdin, o.Replay.Log = c.App.Reader, c.App.ErrWriter
	o.Replay.Traces, err = traceArgs(c)
	if err := cmp.Or(err, checkStdout(c, "html", "save-profile"), readOptions(c, predictSections(&o))); err != nil {
		return err
	}
	switch err := o.Check(); {
	case err != nil:
		return usageErrorf("%w", err)
	case slices.ContainsFunc(o.Replay.Traces, rundir.Exists):
		return usageErrorf("a run holds timings and no prompts; name its trace, and give the run to --calibrate")
	case o.CacheOnly && c.IsSet("save-profile"):
		return usageErrorf("--save-profile and --cache-only cannot be combined: nothing is fitted")
	case c.IsSet("headroom") && len(o.Replay.SLO) == 0:
		return usageErrorf("--headroom needs an objective to meet, like --slo 'ttft.p95<2s'")
	}
	o.Replay.Command, o.Traces = replayCommandFor(c, trafficSections(&o)), replayCommandFor(c, givenImports(c))
	result, err := predict.Predict(c.Context, o)
	if err != nil {
		return err
	}
	if err := savePrediction(c, result); err != nil || c.String("html") == "-" || c.String("save-profile") == "-" {
		return err
	}
	return show(c, result, predict.Text)
}

func savePrediction(c *cli.Context, r *predict.Result) error {
	if c.IsSet("save-profile") && r.Profile == nil {
		return errors.New("there is no profile to save, as the trace has too few timings; pass --calibrate with a capture or a run")
	}
	var files flagFiles
	defer files.abort()
	page := predict.Page(r)
	err := cmp.Or(files.add(c, "html", page.HTML), files.add(c, "save-profile", func(w io.Writer) error { return rundir.WriteJSON(w, r.Profile) }))
	if dir := c.String("out"); err == nil && dir != "" {
		err = cmp.Or(
			files.addPath(c, storage.Join(dir, "prediction.json"), func(w io.Writer) error { return rundir.WriteJSON(w, r) }),
			files.addPath(c, storage.Join(dir, "prediction.html"), page.HTML),
			files.addPath(c, storage.Join(dir, "prediction.md"), page.Markdown),
		)
	}
	if err != nil {
		return err
	}
	return files.commit()
}
