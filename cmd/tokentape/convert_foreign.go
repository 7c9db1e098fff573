package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/trace/export"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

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
	records, loaded, err := openWorkload(c, paths, reading{scale: job.scale})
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
