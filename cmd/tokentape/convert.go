package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/trace/export"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

type conversion struct {
	schedule.Filter
	scale  float64
	format string
	limit  int
	export export.Trace
}

func convertSections(c *conversion) []section {
	options := filterOptions(&c.Filter)
	// Here --to names the format, so a time stands for the window's end.
	to := slices.IndexFunc(options, func(o option) bool { return o.name == "to" })
	options[to] = option{
		name: "to", repeatable: true,
		usage: "`FORMAT` (jsonl, zstd or parquet, if the extension does not tell; mooncake, vllm-custom or openai-batch for other tools); or the time at which to end, written as for --from",
		set: func(s string) error {
			switch isTime := s != "" && s[0] >= '0' && s[0] <= '9'; {
			case isTime && (c.To != 0 || c.ToTime != ""), !isTime && c.format != "":
				return errors.New("it is given twice; keep at most one format and one time")
			case isTime:
				return toMoment(&c.ToTime, toDuration(&c.To))(s)
			default:
				return toChoice(&c.format, "jsonl", "zstd", "parquet", export.Mooncake, export.VLLMCustom, export.OpenAIBatch)(s)
			}
		},
	}
	return []section{
		{"", append(options, option{name: "limit", set: toCount(&c.limit, 1), usage: "keep the first `N` requests"}, replayOption(replayflag.Named("scale-lengths"), &c.scale))},
		{"Writing other tools' files", []option{
			{name: "out-block-size", set: toCount(&c.export.BlockSize, 1), fallback: "the trace's, else 16", usage: "`TOKENS` that each id stands for in --to mooncake"},
			{name: "model", set: toText(&c.export.Model), fallback: "as recorded", usage: "`NAME` of the model in --to openai-batch"},
		}},
	}
}

func convertCommand() *cli.Command {
	return &cli.Command{
		Name:        "convert",
		Usage:       "merge traces, cut or scale them, or change their format",
		UsageText:   "tokentape convert TRACE... --out FILE [options]",
		Description: traceHelp,
		Flags:       append([]cli.Flag{traceOutFlag(), skipBadFlag(), forceFlag(), jsonFlag()}, flagsOf(convertSections(&conversion{}))...),
		Action:      runConvert,
	}
}

func runConvert(c *cli.Context) error {
	var job conversion
	paths, err := traceArgs(c)
	if err := cmp.Or(err, readOptions(c, convertSections(&job))); err != nil {
		return err
	}
	if err := cmp.Or(job.check(), checkOut(c)); err != nil {
		return err
	}
	if export.IsTraceFormat(job.format) {
		return runExport(c, paths, &job)
	}
	out, err := createTrace(c, job.format)
	if err != nil {
		return err
	}
	defer out.Abort()
	records, loaded, err := openWorkload(c, paths, reading{scale: job.scale})
	if err != nil {
		return err
	}
	defer records.Close()
	warnAll(c.App.ErrWriter, records.Warnings())

	written, err := schedule.Cut(loaded, job.Filter, job.limit, out.Write)
	if err != nil {
		return err
	}
	return commitTrace(c, out, written)
}

func (c *conversion) check() error {
	switch err := schedule.Check(c.Filter); {
	case err != nil:
		return usageErrorf("%w", err)
	case c.export.BlockSize > 0 && c.format != export.Mooncake:
		return usageErrorf("--out-block-size needs --to mooncake")
	case c.export.Model != "" && c.format != export.OpenAIBatch:
		return usageErrorf("--model needs --to openai-batch; to keep one model's requests, pass --only-model")
	}
	return nil
}

func traceOutFlag() cli.Flag {
	return &cli.StringFlag{Name: "out", Usage: "`FILE` ending in .jsonl, .jsonl.zst or .parquet, or - for standard output (required)"}
}

func checkOut(c *cli.Context) error {
	if c.String("out") == "" {
		return usageErrorf("name the file to write, like --out trace.jsonl.zst")
	}
	return checkStdout(c, "out")
}

func createTrace(c *cli.Context, format string) (*source.Output, error) {
	if err := checkOut(c); err != nil {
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
