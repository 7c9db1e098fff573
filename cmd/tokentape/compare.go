package main

import (
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/compare"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
)

func compareSections(o *compare.Options) []section {
	toGate := func(text string) error {
		gate, err := compare.ParseGate(text)
		o.Gates = append(o.Gates, gate)
		return err
	}
	toNames := func(list string) error {
		o.Expected = append(o.Expected, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
		return nil
	}
	toQuestion := func(text string) error {
		var known bool
		if o.Question, known = rundir.ParseQuestion(text); !known {
			return errors.New("choose from expected-demand, capacity, regression, overhead")
		}
		return nil
	}
	toObjective := func(text string) error {
		objective, err := evaluate.ParseObjective(text)
		o.Objectives = append(o.Objectives, objective)
		return err
	}
	toPrices := func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			price, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			if err != nil {
				return errors.New("give a number, such as 2.5, or one for each side, such as 2.5,4")
			}
			o.CostPerHour = append(o.CostPerHour, price)
		}
		return nil
	}
	return []section{{"", []option{
		{name: "fail-on", repeatable: true, set: toGate, usage: "`GATE`, such as 'ttft.p95>10%', 'cold:ttft.p50>50ms', 'class=chat:e2e.p95>10%' or 'errors>1%'; the metrics are " + compare.GateMetrics()},
		{name: "expect-change", repeatable: true, set: toNames, usage: "`NAMES` of the differences under test, such as version,quantization"},
		{name: "slo", repeatable: true, set: toObjective, fallback: "the runs' own", usage: "`OBJECTIVE` to judge every side by, such as 'ttft.p95<2s'; the metrics are " + evaluate.ObjectiveMetrics()},
		{name: "cost-per-hour", repeatable: true, set: toPrices, fallback: "each run's label cost_per_hour", usage: "`PRICES`: one for all sides, or one for each, such as 2.5,4"},
		{name: "question", set: toQuestion, fallback: "NEW's", usage: "`KIND`; overhead leads with the time that NEW adds"},
	}}}
}

func compareCommand() *cli.Command {
	return &cli.Command{
		Name:      "compare",
		Usage:     "set runs or captured traces beside a base, and say what changed",
		UsageText: "tokentape compare BASE NEW... [--fail-on 'ttft.p95>10%'] [options]",
		Description: "Each of up to 16 sides is a run directory or a captured trace, and each NEW is judged against BASE.\n" +
			"The exit code is 3 if one does not pass a gate, loses requests, or differs in what was not declared.",
		Flags: append(flagsOf(compareSections(&compare.Options{})),
			fileFlag("html", "a page with the distributions overlaid"), fileFlag("markdown", "the result for a pull request"), fileFlag("junit", "the gates as JUnit XML"), requireFaithfulFlag(), skipBadFlag(), forceFlag(), jsonFlag()),
		Action: runCompare,
	}
}

func runCompare(c *cli.Context) error {
	var o compare.Options
	if err := cmp.Or(readOptions(c, compareSections(&o)), checkStdout(c, "html", "markdown", "junit")); err != nil {
		return err
	}
	if err := o.Check(c.NArg()); err != nil {
		return usageErrorf("%w", err)
	}
	var sides []*compare.Side
	imports := newImportUse(c)
	for _, path := range c.Args().Slice() {
		side, err := readSide(c, path, &imports)
		if err != nil {
			return err
		}
		defer side.Rows.Close()
		sides = append(sides, side)
	}
	if err := imports.check(); err != nil {
		return err
	}
	result, err := compare.All(sides, o)
	if err != nil {
		return err
	}

	err = writeComparison(c, result)
	if err == nil && c.String("html") != "-" && c.String("markdown") != "-" && c.String("junit") != "-" {
		err = show(c, result, compare.Text)
	}
	if err == nil && result.Verdict != compare.Pass {
		err = exitError{errors.New("the verdict is " + result.Verdict), exitCheckFailed}
	}
	return cmp.Or(err, checkFaithful(c, result.Fidelity))
}

func writeComparison(c *cli.Context, result *compare.Set) error {
	var files flagFiles
	defer files.abort()
	if err := files.add(c, "html", func(w io.Writer) error { return compare.HTML(w, result) }); err != nil {
		return err
	}
	if err := files.add(c, "markdown", func(w io.Writer) error { return compare.Markdown(w, result) }); err != nil {
		return err
	}
	if err := files.add(c, "junit", func(w io.Writer) error { return compare.JUnit(w, result) }); err != nil {
		return err
	}
	return files.commit()
}

func readRun(c *cli.Context, path string) (*compare.Side, error) {
	dir, err := rundir.Fetch(c.Context, path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	side, err := compare.ReadRun(dir)
	if err != nil {
		return nil, err
	}
	side.Name = path
	return side, nil
}

func readSide(c *cli.Context, path string, imports *importUse) (*compare.Side, error) {
	// A search, or a run that has not ended, must not pass for a folder of traces.
	for _, file := range []string{rundir.RecordFile, rundir.JournalFile, rundir.CapacityFile, rundir.StepsDir + "/baseline/" + rundir.RecordFile} {
		// A bucket that cannot be asked is reported in opening the trace.
		if isRun, _ := storage.Exists(c.Context, storage.Join(rundir.Dir(path), file)); isRun {
			return readRun(c, path)
		}
	}
	if rundir.InSweep(path) {
		return nil, usageErrorf("%s holds several runs of a sweep; name one, like runs/SETTING/1 in the sweep's folder", path)
	}
	records, loaded, err := openWorkload(c, []string{path}, reading{shared: true})
	if err != nil {
		return nil, err
	}
	defer records.Close()
	imports.add(records)
	warnAll(c.App.ErrWriter, records.Warnings())
	return compare.FromTrace(path, loaded)
}
