package main

import (
	"cmp"
	"io"
	"reflect"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// traceSelection is the part of a trace that a command is asked about.
type traceSelection struct {
	schedule.Filter
	limit int
}

func (s *traceSelection) sections() []section {
	limit := option{name: "limit", set: toCount(&s.limit, 1), usage: "take the first `N` requests"}
	return []section{{"Selection", append(filterOptions(&s.Filter), limit)}}
}

// open reads the command's options and traces. The indexes are nil if all requests are
// selected. The caller closes the first result.
func (s *traceSelection) open(c *cli.Context, sections []section) (records *source.Trace, loaded *workload.Workload, indexes []int, err error) {
	paths, err := traceArgs(c)
	if err := cmp.Or(err, checkStdout(c, "html"), readOptions(c, sections)); err != nil {
		return nil, nil, nil, err
	}
	if err := schedule.Check(s.Filter); err != nil {
		return nil, nil, nil, usageErrorf("%w", err)
	}
	records, loaded, err = openWorkload(c, paths, reading{})
	if err != nil || s.limit == 0 && reflect.ValueOf(s.Filter).IsZero() {
		return records, loaded, nil, err
	}
	if indexes, err = schedule.Select(loaded, s.Filter, s.limit); err != nil {
		records.Close()
	}
	return records, loaded, indexes, err
}

func inspectSections(s *traceSelection, by *string) []section {
	return append([]section{{"", []option{
		{name: "by", set: toChoice(by, inspect.Groupings...), usage: "also show each `GROUP`: class, model, api or source"},
	}}}, s.sections()...)
}

func inspectCommand() *cli.Command {
	return &cli.Command{
		Name:        "inspect",
		Usage:       "show what a trace holds: rates, peaks, lengths, sessions, prefix reuse, and who sent it",
		UsageText:   "tokentape inspect TRACE... [--by class] [--html FILE] [options]",
		Description: traceHelp,
		Flags:       append(pageFlags(), flagsOf(inspectSections(&traceSelection{}, new(string)))...),
		Action: func(c *cli.Context) error {
			var selection traceSelection
			var by string
			records, loaded, indexes, err := selection.open(c, inspectSections(&selection, &by))
			if err != nil {
				return err
			}
			defer records.Close()
			profile := inspect.DescribeSome(loaded, records.Warnings(), indexes, by)
			err = writeFlagFile(c, "html", func(w io.Writer) error { return report.Trace(profile, loaded, indexes).HTML(w) })
			if err != nil || c.String("html") == "-" {
				return err
			}
			return show(c, profile, report.Profile)
		},
	}
}

func pageFlags() []cli.Flag {
	return []cli.Flag{fileFlag("html", "a page with charts"), skipBadFlag(), forceFlag(), jsonFlag()}
}
