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
			fileFlag("vllm-bench", "the figures under the keys of 'vllm bench serve'"), requireFaithfulFlag(), verboseFlag(), forceFlag(), jsonFlag(),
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
	isShard, err := rundir.IsShard(c.Context, runs[0])
	if err != nil {
		return err
	}
	if len(runs) > 1 || isShard && c.IsSet("out") {
		return mergeShards(c, runs)
	}
	from, err := rundir.Fetch(c.Context, runs[0])
	if err != nil {
		return err
	}
	defer from.Close()
	to := rundir.Amend(from.Name)
	out := c.String("out")
	copying := out != "" && !storage.Same(out, from.Name)
	if copying {
		if to, err = rundir.Stage(c.Context, out, c.Bool("force"), c.App.ErrWriter); err != nil {
			return err
		}
	}
	defer to.Close()
	if from.Has(rundir.CapacityFile) {
		return reportCapacity(c, from, to, copying)
	}

	record, rows, err := rundir.Read(from)
	if err != nil {
		return err
	}
	defer rows.Close()
	record.Contract.Output.Dir = to.Name
	died := rundir.OnlyJournal(from)
	if !died {
		if aside, err := rundir.SetJournalAside(c.Context, from.Name); aside != "" && err == nil {
			warnAll(c.App.ErrWriter, []string{"this is the earlier run: " + rundir.DiedNotice(aside)})
		}
	}
	// A bucket has no lock to show that the run has died, and is not under way.
	if !copying && died && storage.IsRemote(from.Name) {
		record.Contract.Output.Dir = ""
	}
	if !copying && (c.IsSet("vllm-bench") || record.Contract.Output.Dir == "") {
		return finishReport(c, record, rows, func() error { return nil }) // the run is only read
	}
	if copying {
		warnAll(c.App.ErrWriter, rundir.Lacking(from, record))
	}
	write := func(dir *storage.Folder) error {
		if copying || died {
			if err := rundir.Copy(from, dir, record, rows); err != nil {
				return err
			}
		}
		return report.SaveRun(dir, record, rows)
	}
	return finishReport(c, record, rows, func() error {
		if err := to.Publish(c.Context, write); err != nil || copying || !died {
			return err
		}
		return storage.Remove(c.Context, storage.Join(from.Name, rundir.JournalFile))
	})
}

// finishReport publishes a run once the file of --vllm-bench is whole, and prints it.
func finishReport(c *cli.Context, record *result.Record, rows *rowtable.Table, publish func() error) error {
	var files flagFiles
	defer files.abort()
	if err := files.add(c, "vllm-bench", func(w io.Writer) error { return export.VLLMBench(w, record, rows) }); err != nil {
		return err
	}
	if err := publish(); err != nil {
		return err
	}
	if err := files.commit(); err != nil {
		return err
	}
	if c.String("vllm-bench") == "-" {
		return checkRun(c, record)
	}
	return showRun(c, record, nil)
}

func reportCapacity(c *cli.Context, from *storage.Folder, to *rundir.Staged, copying bool) error {
	if c.IsSet("vllm-bench") {
		return usageErrorf("--vllm-bench needs one run; name a folder under %s/%s", from.Name, capacity.StepsDir)
	}
	result, err := capacity.Read(from)
	if err != nil {
		return err
	}
	var lacking []string
	if copying {
		lacking, err = capacity.Copy(c.Context, result, from.Name, to)
	} else {
		result.Contract.Output.Dir = to.Name
		err = to.Publish(c.Context, func(dir *storage.Folder) error { return capacity.Save(dir, result) })
	}
	if err != nil {
		return err
	}
	warnAll(c.App.ErrWriter, lacking)
	return cmp.Or(show(c, result, capacity.Text), checkSearch(c, result))
}
