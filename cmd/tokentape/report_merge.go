package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/run"
)

// findRuns puts the shards in a folder in place of that folder.
func findRuns(args []string) (dirs []string) {
	for _, arg := range args {
		dir, found := run.Dir(arg), len(dirs)
		if entries, _ := os.ReadDir(dir); !run.Exists(dir) {
			for _, entry := range entries {
				if shard := filepath.Join(dir, entry.Name()); run.IsShard(shard) {
					dirs = append(dirs, shard)
				}
			}
		}
		if len(dirs) == found {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func mergeShards(c *cli.Context, dirs []string) error {
	to := c.String("out")
	if to == "" {
		return usageErrorf("merging shards needs --out, the folder for the whole run")
	}
	if slices.ContainsFunc(dirs, func(dir string) bool { return filepath.Clean(dir) == filepath.Clean(to) }) {
		return usageErrorf("--out is one of the shards; choose another folder")
	}
	release, err := run.Reserve(to, c.Bool("force"))
	if err != nil {
		return err
	}
	defer release()

	var parts []run.Part
	for _, dir := range dirs {
		parts = append(parts, run.Part{Name: dir, Dir: dir})
	}
	merged, err := run.Merge(parts)
	if errors.Is(err, run.ErrNoShards) {
		return exitError{err, exitUsage}
	} else if err != nil {
		return err
	}
	defer merged.Rows.Close()
	merged.Record.Contract.Output.Dir = to
	err = cmp.Or(merged.Write(to), report.SaveRun(to, merged.Record, merged.Rows))
	return finishReport(c, merged.Record, merged.Rows, err)
}
