package main

import (
	"cmp"
	"io"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/export"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/run"
)

func reportCommand() *cli.Command {
	return &cli.Command{
		Name:        "report",
		Usage:       "print a run or a capacity search again, or merge the shards of a run",
		UsageText:   "tokentape report RUN [--out FOLDER] [options]\ntokentape report SHARD... --out FOLDER [options]",
		Description: "A folder of shards stands for all of them.\nThe exit code is 3 if the run is invalid or missed an --slo, or the search found no load.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "out", Usage: "write a copy, or the merged run, to this `FOLDER`"},
			fileFlag("vllm-bench", "the figures under the keys of 'vllm bench serve'"), forceFlag(), jsonFlag(),
		},
		Action: runReport,
	}
}

func runReport(c *cli.Context) error {
	if c.NArg() == 0 {
		return usageErrorf("name a run directory, like 'tokentape report runs/before'")
	}
	if err := checkStdout(c, "vllm-bench"); err != nil {
		return err
	}
	runs := findRuns(c.Args().Slice())
	if len(runs) > 1 || c.IsSet("out") && run.IsShard(runs[0]) {
		return mergeShards(c, runs)
	}
	from := runs[0]
	to := cmp.Or(c.String("out"), from)
	if filepath.Clean(to) == filepath.Clean(from) {
		to = from
	} else {
		release, err := run.Reserve(to, c.Bool("force"))
		if err != nil {
			return err
		}
		defer release()
	}
	if capacity.Exists(from) {
		return reportCapacity(c, from, to)
	}

	record, rows, err := run.Read(from)
	if err != nil {
		return err
	}
	defer rows.Close()
	if record.Contract.Output.Dir = to; to != from {
		err = run.Copy(from, to, record, rows)
	}
	if err == nil && (to != from || !c.IsSet("vllm-bench")) {
		err = report.SaveRun(to, record, rows)
	}
	return finishReport(c, record, rows, err)
}

func finishReport(c *cli.Context, record *run.Record, rows *run.Table, err error) error {
	if err == nil {
		err = writeFlagFile(c, "vllm-bench", func(w io.Writer) error { return export.VLLMBench(w, record, rows) })
	}
	if err != nil || c.String("vllm-bench") == "-" {
		return cmp.Or(err, checkRun(record))
	}
	return showRun(c, record, nil)
}

func reportCapacity(c *cli.Context, from, to string) error {
	if c.IsSet("vllm-bench") {
		return usageErrorf("--vllm-bench needs one run; name a folder under %s/%s", from, capacity.StepsDir)
	}
	result, err := capacity.Read(from)
	if err != nil {
		return err
	}
	result.Contract.Output.Dir = to
	if err := capacity.Save(to, result); err != nil {
		return err
	}
	return cmp.Or(show(c, result, capacity.Text), checkSearch(result))
}
