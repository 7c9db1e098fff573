package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/trace/export"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/trace/source/foreign"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// importSection settles what a file in another tool's format leaves open.
func importSection(o *source.Options) section {
	return section{"Reading other tools' files", []option{
		{
			name: "time-unit", fallback: "the format's", usage: "`UNIT` of times that are bare numbers: s, ms, us or ns",
			set: toNamed(&o.TimeUnit, []string{"s", "ms", "us", "ns"}, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond),
		},
		{name: "hash-block-size", set: toCount(&o.HashBlockSize, 1), fallback: "what fits every row", usage: "`TOKENS` that each of the hash_ids stands for"},
		{name: "date-order", set: toChoice(&o.DateOrder, foreign.DayFirst, foreign.MonthFirst), usage: "`ORDER` of a date like 01/02/2024: dmy or mdy"},
		{name: "decimal-mark", set: toNamed(&o.DecimalMark, []string{"point", "comma"}, ".", ","), usage: "`MARK` before a table's decimals: point or comma"},
		{name: "nested-times", set: toChoice(&o.NestedTimes, foreign.Relative, foreign.Absolute), usage: "`KIND` of the times in Weka's subagents: relative or absolute"},
		{name: "api", set: toChoice(&o.API, api.Chat.Name, api.Completions.Name), fallback: "completions for lengths, chat for text", usage: "`API` for requests whose format names none: chat or completions"},
	}}
}

// toNamed is toChoice for names that each stand for a value.
func toNamed[T any](into *T, names []string, values ...T) func(string) error {
	return func(s string) error {
		for i, name := range names {
			if name == s {
				*into = values[i]
			}
		}
		return toChoice(new(string), names...)(s)
	}
}

type exportedTrace struct {
	Out string `json:"out"`
	*export.Written
}

func runExport(c *cli.Context, paths []string, job *conversion) error {
	path, out := c.String("out"), c.App.Writer
	if slices.Contains([]string{".zst", ".gz", ".parquet"}, strings.ToLower(filepath.Ext(path))) {
		return usageErrorf("--to %s writes plain JSON lines; end the name in .jsonl", job.format)
	}
	job.export.File = "FILE"
	commit := func() error { return nil }
	if path != "-" {
		file, err := storage.Create(path, c.Bool("force"))
		if err != nil {
			return err
		}
		defer file.Abort()
		out, commit, job.export.File = file, file.Commit, shellQuote(path)
	}
	records, loaded, err := openWorkloadWith(c, paths, job.reading)
	if err != nil {
		return err
	}
	defer records.Close()
	warnAll(c.App.ErrWriter, append(records.Warnings(), loaded.Warnings()...))

	job.export.Workload = loaded
	if job.export.Requests, err = schedule.Select(loaded, job.Filter, job.limit); err != nil {
		return err
	}
	written, err := job.export.Write(out, job.format)
	if errors.Is(err, export.ErrNoModel) {
		return usageErrorf("%w", err)
	} else if err != nil {
		return err
	}
	if err := commit(); err != nil {
		return err
	}
	if path == "-" {
		return describeExport(c.App.ErrWriter, exportedTrace{"standard output", written})
	}
	return show(c, exportedTrace{path, written}, describeExport)
}

func describeExport(w io.Writer, t exportedTrace) error {
	text := fmt.Sprintf("Wrote %d requests to %s\n", t.Requests, t.Out)
	for _, note := range t.Notes {
		text += "  " + note + "\n"
	}
	for _, command := range t.Commands {
		text += fmt.Sprintf("\nTo run it in %s:\n  %s\n", command.Tool, command.Line)
	}
	_, err := io.WriteString(w, text)
	return err
}
