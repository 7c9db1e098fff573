package main

import (
	"cmp"
	"errors"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/workload"
)

func inspectCommand() *cli.Command {
	return &cli.Command{
		Name:        "inspect",
		Usage:       "show what a trace holds: rates, peaks, lengths, sessions and prefix reuse",
		UsageText:   "tokentape inspect TRACE... [--html FILE] [--json]",
		Description: traceHelp,
		Flags:       append([]cli.Flag{fileFlag("html", "a page with charts"), skipBadFlag(), forceFlag(), jsonFlag()}, flagsOf([]section{importSection(&source.Options{})})...),
		Action: func(c *cli.Context) error {
			var how reading
			paths, err := traceArgs(c)
			if err := cmp.Or(err, checkStdout(c, "html"), readOptions(c, []section{importSection(&how.Options)})); err != nil {
				return err
			}
			records, loaded, err := openWorkloadWith(c, paths, how)
			if err != nil {
				return err
			}
			defer records.Close()
			profile := inspect.Describe(loaded, records.Warnings())
			err = writeFlagFile(c, "html", func(w io.Writer) error { return report.Trace(profile, loaded).HTML(w) })
			if err != nil || c.String("html") == "-" {
				return err
			}
			return show(c, profile, report.Profile)
		},
	}
}

func skipBadFlag() cli.Flag { return switchFlag("skip-bad", "", replayflag.Named("skip-bad").Usage) }

// openTrace reads traces as --skip-bad says. The caller closes the result.
func openTrace(c *cli.Context, paths []string, options source.Options) (*source.Trace, error) {
	options.SkipBad = c.Bool("skip-bad")
	return source.OpenWith(c.Context, paths, c.App.Reader, options)
}

// openWorkload reads traces as a workload. The caller closes the first result.
func openWorkload(c *cli.Context, paths []string) (*source.Trace, *workload.Workload, error) {
	return openWorkloadWith(c, paths, reading{})
}

// reading is how a trace is to be read.
type reading struct {
	source.Options
	scale float64
}

func openWorkloadWith(c *cli.Context, paths []string, how reading) (*source.Trace, *workload.Workload, error) {
	stop := progress.New(c.App.ErrWriter).Follow(func() string { return "reading the trace" })
	defer stop()
	records, err := openTrace(c, paths, how.Options)
	if err != nil {
		return nil, nil, err
	}
	loaded, err := workload.Load(c.Context, records)
	if err == nil {
		loaded, err = loaded.Scaled(c.Context, how.scale)
	}
	if errors.Is(err, workload.ErrUnscalable) {
		err = usageErrorf("%w", err)
	}
	if err != nil {
		records.Close()
		return nil, nil, err
	}
	return records, loaded, nil
}
