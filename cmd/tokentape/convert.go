package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/schedule"
	"github.com/tokentape/tokentape/internal/source"
)

type conversion struct {
	schedule.Filter
	format string
	limit  int
}

func convertSections(c *conversion) []section {
	options := filterOptions(&c.Filter)
	// Here --to names the format, so a time stands for the window's end.
	to := slices.IndexFunc(options, func(o option) bool { return o.name == "to" })
	options[to] = option{
		name: "to", repeatable: true,
		usage: "`FORMAT` (jsonl, zstd or parquet), if the extension does not tell; or the time after the first request at which to end",
		set: func(s string) error {
			switch isTime := s != "" && s[0] >= '0' && s[0] <= '9'; {
			case isTime && c.To != 0, !isTime && c.format != "":
				return errors.New("it is given twice; keep at most one format and one time")
			case isTime:
				return toDuration(&c.To)(s)
			default:
				return toChoice(&c.format, "jsonl", "zstd", "parquet")(s)
			}
		},
	}
	return []section{{"", append(options, option{name: "limit", set: toCount(&c.limit, 1), usage: "keep the first `N` requests"})}}
}

func convertCommand() *cli.Command {
	return &cli.Command{
		Name:        "convert",
		Usage:       "merge traces, cut them, or change their format",
		UsageText:   "tokentape convert TRACE... --out FILE [options]",
		Description: traceHelp,
		Flags:       append([]cli.Flag{traceOutFlag(), forceFlag(), jsonFlag()}, flagsOf(convertSections(&conversion{}))...),
		Action:      runConvert,
	}
}

func runConvert(c *cli.Context) error {
	var job conversion
	paths, err := traceArgs(c)
	if err := cmp.Or(err, readOptions(c, convertSections(&job))); err != nil {
		return err
	}
	if err := schedule.Check(job.Filter); err != nil {
		return usageErrorf("%w", err)
	}
	out, err := createTrace(c, job.format)
	if err != nil {
		return err
	}
	defer out.Abort()
	records, plan, err := openPlan(c, paths)
	if err != nil {
		return err
	}
	defer records.Close()
	for _, warning := range records.Warnings() {
		fmt.Fprintln(c.App.ErrWriter, "warning:", warning)
	}

	written, err := schedule.Cut(plan, job.Filter, job.limit, out.Write)
	if err != nil {
		return err
	}
	return commitTrace(c, out, written)
}

func traceOutFlag() cli.Flag {
	return &cli.StringFlag{Name: "out", Usage: "`FILE` ending in .jsonl, .jsonl.zst or .parquet, or - for standard output (required)"}
}

func createTrace(c *cli.Context, format string) (*source.Output, error) {
	if c.String("out") == "" {
		return nil, usageErrorf("name the file to write, like --out trace.jsonl.zst")
	}
	if err := checkStdout(c, "out"); err != nil {
		return nil, err
	}
	if err := source.CheckFormat(c.String("out"), format); err != nil {
		return nil, usageErrorf("%w", err)
	}
	return source.Create(c.String("out"), format, c.Bool("force"), c.App.Writer)
}

type writtenTrace struct {
	Out      string `json:"out"`
	Requests int    `json:"requests"`
}

func commitTrace(c *cli.Context, out *source.Output, requests int) error {
	if err := out.Commit(); err != nil || c.String("out") == "-" {
		return err
	}
	return show(c, writtenTrace{c.String("out"), requests}, func(w io.Writer, t writtenTrace) error {
		_, err := fmt.Fprintf(w, "Wrote %d requests to %s\n", t.Requests, t.Out)
		return err
	})
}
