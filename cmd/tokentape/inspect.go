package main

import (
	"cmp"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/progress"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/source"
	"github.com/tokentape/tokentape/internal/workload"
)

func inspectCommand() *cli.Command {
	return &cli.Command{
		Name:        "inspect",
		Usage:       "show what a trace holds: rates, peaks, lengths, sessions and prefix reuse",
		UsageText:   "tokentape inspect TRACE... [--html FILE] [--json]",
		Description: traceHelp,
		Flags:       []cli.Flag{fileFlag("html", "a page with charts"), forceFlag(), jsonFlag()},
		Action: func(c *cli.Context) error {
			paths, err := traceArgs(c)
			if err := cmp.Or(err, checkStdout(c, "html")); err != nil {
				return err
			}
			records, plan, err := openPlan(c, paths)
			if err != nil {
				return err
			}
			defer records.Close()
			profile := inspect.Describe(plan, records.Warnings())
			err = writeFlagFile(c, "html", func(w io.Writer) error { return report.Trace(profile, plan).HTML(w) })
			if err != nil || c.String("html") == "-" {
				return err
			}
			return show(c, profile, report.Profile)
		},
	}
}

// openPlan reads traces and plans them. The caller closes the first result.
func openPlan(c *cli.Context, paths []string) (*source.Trace, *workload.Plan, error) {
	stop := progress.New(c.App.ErrWriter).Follow(func() string { return "reading the trace" })
	defer stop()
	records, err := source.Open(c.Context, paths, c.App.Reader)
	if err != nil {
		return nil, nil, err
	}
	plan, err := workload.Load(c.Context, records)
	if err != nil {
		records.Close()
		return nil, nil, err
	}
	return records, plan, nil
}
