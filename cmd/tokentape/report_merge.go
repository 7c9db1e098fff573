package main

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
)

func mergeShards(c *cli.Context, dirs []string) error {
	out := c.String("out")
	if out == "" {
		return usageErrorf("merging shards needs --out, the folder for the whole run")
	}
	if slices.ContainsFunc(dirs, func(dir string) bool { return storage.Same(dir, out) }) {
		return usageErrorf("--out is one of the shards; choose another folder")
	}
	to, err := rundir.Stage(c.Context, out, c.Bool("force"), c.App.ErrWriter)
	if err != nil {
		return err
	}
	defer to.Close()
	merged, err := rundir.Merge(c.Context, dirs)
	if errors.Is(err, evaluate.ErrNoShards) {
		return exitError{err, exitUsage}
	} else if err != nil {
		return err
	}
	defer merged.Close()
	merged.Record.Contract.Output.Dir = to.Name
	if merged.Unfinished() {
		merged.Record.Contract.Output.Dir = to.Unfinished(c.Context)
	}
	warnAll(c.App.ErrWriter, merged.Lacking())
	write := func(dir *storage.Folder) error {
		if err := merged.Write(dir); err != nil {
			return err
		}
		return report.SaveRun(dir, merged.Record, merged.Rows)
	}
	return finishReport(c, merged.Record, merged.Rows, func() error { return to.Publish(c.Context, write) })
}
