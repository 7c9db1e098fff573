package main

import (
	"cmp"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/trace/export"
	"github.com/tokentape/tokentape/replay/result"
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
	runs, err := rundir.Expand(c.Context, c.Args().Slice())
	if err != nil {
		return err
	}
	if isShard, err := rundir.IsShard(c.Context, runs[0]); err != nil {
		return err
	} else if len(runs) > 1 || isShard && c.IsSet("out") {
		return mergeShards(c, runs)
	}
	from, err := rundir.Fetch(c.Context, runs[0])
	if err != nil {
		return err
	}
	defer from.Close()
	var to *rundir.Staged
	if out := c.String("out"); out == "" || storage.Same(out, from.Name) {
		to, err = rundir.Amend(from.Name)
	} else {
		to, err = rundir.Stage(c.Context, out, c.Bool("force"))
	}
	if err != nil {
		return err
	}
	defer to.Close()
	if capacity.Exists(from.Local) {
		return from.Explain(reportCapacity(c, from.Local, to))
	}

	record, rows, err := rundir.Read(from.Local)
	if err != nil {
		return from.Explain(err)
	}
	defer rows.Close()
	copied := to.Name != from.Name
	if record.Contract.Output.Dir = to.Name; copied {
		err = from.Explain(rundir.Copy(from.Local, to.Local, record, rows))
	}
	if err == nil && (copied || !c.IsSet("vllm-bench")) {
		err = to.Publish(c.Context, report.SaveRun(to.Local, record, rows))
	}
	return finishReport(c, record, rows, err)
}

func finishReport(c *cli.Context, record *result.Record, rows *rowtable.Table, err error) error {
	if err == nil {
		err = writeFlagFile(c, "vllm-bench", func(w io.Writer) error { return export.VLLMBench(w, record, rows) })
	}
	if err != nil || c.String("vllm-bench") == "-" {
		return cmp.Or(err, checkRun(record))
	}
	return showRun(c, record, nil)
}

func reportCapacity(c *cli.Context, from string, to *rundir.Staged) error {
	if c.IsSet("vllm-bench") {
		return usageErrorf("--vllm-bench needs one run; name a folder under %s/%s", from, capacity.StepsDir)
	}
	result, err := capacity.Read(from)
	if err != nil {
		return err
	}
	result.Contract.Output.Dir = to.Name
	if err := to.Publish(c.Context, capacity.Save(to.Local, result)); err != nil {
		return err
	}
	return cmp.Or(show(c, result, capacity.Text), checkSearch(result))
}
