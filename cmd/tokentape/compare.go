package main

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/compare"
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
	return []section{{"", []option{
		{name: "fail-on", repeatable: true, set: toGate, usage: "`GATE`, such as 'ttft.p95>10%', 'cold:ttft.p50>50ms', 'class=chat:e2e.p95>10%' or 'errors>1%'; the metrics are " + compare.GateMetrics()},
		{name: "expect-change", repeatable: true, set: toNames, usage: "`NAMES` of the differences under test, such as version,quantization"},
		{name: "question", set: toQuestion, fallback: "NEW's", usage: "`KIND`; overhead leads with the time that NEW adds"},
	}}}
}

func compareCommand() *cli.Command {
	return &cli.Command{
		Name:      "compare",
		Usage:     "judge a run against an earlier one, or against the recording",
		UsageText: "tokentape compare BASE NEW [--fail-on 'ttft.p95>10%'] [options]",
		Description: "BASE and NEW are run directories of one trace; BASE can also be that trace.\n" +
			"The verdict is pass, fail or inconclusive, and the exit code is 3 unless it is pass.",
		Flags: append(flagsOf(compareSections(&compare.Options{})),
			fileFlag("markdown", "the result for a pull request"), fileFlag("junit", "the gates as JUnit XML"), requireFaithfulFlag(), skipBadFlag(), forceFlag(), jsonFlag()),
		Action: runCompare,
	}
}

func runCompare(c *cli.Context) error {
	var o compare.Options
	if err := cmp.Or(readOptions(c, compareSections(&o)), checkStdout(c, "markdown", "junit")); err != nil {
		return err
	}
	if c.NArg() != 2 {
		return usageErrorf("name two runs, like 'tokentape compare runs/before runs/after'")
	}
	base, err := readBase(c, c.Args().Get(0))
	if err != nil {
		return err
	}
	defer base.Rows.Close()
	next, err := readRun(c, c.Args().Get(1))
	if err != nil {
		return err
	}
	defer next.Rows.Close()
	result, err := compare.Compare(base, next, o)
	if err != nil {
		return err
	}

	err = writeComparison(c, result)
	if err == nil && c.String("markdown") != "-" && c.String("junit") != "-" {
		err = show(c, result, compare.Text)
	}
	if err == nil && result.Verdict != compare.Pass {
		err = exitError{errors.New("the verdict is " + result.Verdict), exitCheckFailed}
	}
	return cmp.Or(err, checkFaithful(c, result.Fidelity))
}

func writeComparison(c *cli.Context, result *compare.Result) error {
	var files flagFiles
	defer files.abort()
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

func readBase(c *cli.Context, path string) (*compare.Side, error) {
	// A bucket that cannot be asked is reported in opening the trace.
	if isRun, _ := storage.Exists(c.Context, storage.Join(rundir.Dir(path), rundir.RecordFile)); isRun {
		return readRun(c, path)
	}
	records, loaded, err := openWorkload(c, []string{path})
	if err != nil {
		return nil, err
	}
	defer records.Close()
	warnAll(c.App.ErrWriter, records.Warnings())
	return compare.FromTrace(path, loaded)
}
