package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/audit"
	"github.com/tokentape/tokentape/internal/privacy/guard"
	"github.com/tokentape/tokentape/internal/privacy/share"
	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/sanitize"
)

type sanitizeJob struct {
	mode, rules, keyFile, presidio string
	share                          bool
	drop                           []string

	sanitizer *sanitize.Sanitizer
	sharer    *share.Sharer // with --share
	guard     guard.Guard
	result    sanitized
}

type sanitized struct {
	writtenTrace
	Redact   int            `json:"redact"`
	Shape    int            `json:"shape"`
	FellBack int            `json:"fell_back"` // to shape, though redact was asked for
	Replaced map[string]int `json:"replaced,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	Manifest string         `json:"manifest,omitempty"`
	Dropped  []string       `json:"dropped,omitempty"`
	Aliases  []share.Alias  `json:"aliases,omitempty"`
}

func rulesOption(into *string) option {
	return option{name: "rules", set: toText(into), usage: "`FILE` with your own patterns, word lists and allow-list"}
}

func toMeasurements(into *[]string) func(string) error {
	return func(s string) error {
		for kind := range strings.SplitSeq(s, ",") {
			if kind = strings.TrimSpace(kind); kind != audit.Latencies && kind != audit.CacheCounts {
				return fmt.Errorf("give %s, %s or both with a comma between", audit.Latencies, audit.CacheCounts)
			}
			*into = append(*into, kind)
		}
		return nil
	}
}

func sanitizeSections(j *sanitizeJob) []section {
	return []section{{"", []option{
		{name: "mode", set: toChoice(&j.mode, trace.ModeShape, trace.ModeRedact), usage: "`MODE`: shape keeps no text; redact keeps it but for secrets and personal data (required)"},
		rulesOption(&j.rules),
		{name: "presidio", secret: true, set: toText(&j.presidio), usage: "`URL` of a Presidio analyzer, which is sent the texts and finds names and places"},
		{name: "key-file", set: toText(&j.keyFile), fallback: "capture's", usage: "`FILE` with the key for hashes and stand-ins (unless $TOKENTAPE_KEY holds it), made on first use"},
		{name: "share", isSwitch: true, set: toSwitch(&j.share), usage: "prepare the file to leave the company: new key and ids, relative times, aliases, and a manifest"},
		{name: "drop", repeatable: true, set: toMeasurements(&j.drop), usage: "with --share, leave out these `KINDS` of facts about your server: latencies, cache-counts"},
	}}}
}

func sanitizeCommand() *cli.Command {
	return &cli.Command{
		Name:        "sanitize",
		Usage:       "redact a trace, take out its text, or prepare it for sharing",
		UsageText:   "tokentape sanitize TRACE... --mode shape|redact --out FILE [options]",
		Description: traceHelp,
		Flags:       append([]cli.Flag{&cli.StringFlag{Name: "out", Usage: "`FILE` ending in .jsonl, .jsonl.zst or .parquet (required)"}, skipBadFlag(), forceFlag(), jsonFlag()}, flagsOf(sanitizeSections(&sanitizeJob{}))...),
		Action:      runSanitize,
	}
}

func runSanitize(c *cli.Context) error {
	var job sanitizeJob
	paths, err := traceArgs(c)
	if err := cmp.Or(err, readOptions(c, sanitizeSections(&job))); err != nil {
		return err
	}
	switch {
	case job.mode == "":
		return usageErrorf("choose --mode shape, which keeps no text, or --mode redact")
	case job.mode != trace.ModeRedact && job.rules+job.presidio != "":
		return usageErrorf("--rules and --presidio need --mode redact")
	case job.share && job.keyFile != "":
		return usageErrorf("--share makes a new key and does not keep it; leave out --key-file")
	case len(job.drop) > 0 && !job.share:
		return usageErrorf("--drop needs --share")
	case c.String("out") == "-":
		return usageErrorf("--out needs a file: a failure could not take back what had gone to standard output")
	}
	out, err := createTrace(c, "")
	if err != nil {
		return err
	}
	defer out.Abort()
	var manifest storage.File
	if job.result.Out = c.String("out"); job.share {
		job.result.Manifest = job.result.Out + ".manifest.json"
		if manifest, err = storage.Create(job.result.Manifest, c.Bool("force")); err != nil {
			return err
		}
		defer manifest.Abort()
	}
	if err := job.prepare(c); err != nil {
		return err
	}

	records, err := openTrace(c, paths, reading{})
	if err != nil {
		return err
	}
	defer records.Close()
	warnAll(c.App.ErrWriter, records.Warnings())
	if err := eachRecord(c, records, "sanitizing", func(r *format.Record) error { return job.write(out, r) }); err != nil {
		return fmt.Errorf("%w; nothing was written", err)
	}
	if job.share {
		err = job.commitWithManifest(out, manifest)
	} else {
		err = out.Commit()
	}
	if err != nil {
		return err
	}
	job.result.Redact, job.result.Shape, job.result.FellBack = job.guard.Redact, job.guard.Shape, job.guard.FellBack
	job.result.Requests = job.result.Redact + job.result.Shape
	job.result.Replaced, job.result.Warnings = job.sanitizer.Replaced(), job.sanitizer.UnmatchedRules()
	warnAll(c.App.ErrWriter, job.result.Warnings)
	return show(c, job.result, writeSanitized)
}

func (j *sanitizeJob) prepare(c *cli.Context) (err error) {
	key := sanitize.NewKey()
	if j.share {
		j.result.Dropped = slices.Compact(slices.Sorted(slices.Values(j.drop)))
		j.sharer, err = share.New(j.result.Dropped...)
	} else {
		key, err = loadKey(j.keyFile, c.String("out"), c.App.ErrWriter)
	}
	if err != nil {
		return err
	}
	var options []sanitize.Option
	if j.rules != "" {
		options = append(options, sanitize.WithRules(j.rules))
	}
	if j.presidio != "" {
		options = append(options, sanitize.WithPresidio(c.Context, j.presidio))
	}
	if j.sanitizer, err = sanitize.New(key, j.mode, options...); err != nil {
		return usageErrorf("%w", err)
	}
	j.guard = guard.Guard{Mode: j.mode, Sanitizer: j.sanitizer, Sharer: j.sharer}
	return nil
}

func (j *sanitizeJob) write(out *source.Output, in *format.Record) error {
	r, err := j.guard.Record(in)
	if err != nil {
		return err
	}
	return out.Write(r)
}

func (j *sanitizeJob) commitWithManifest(out *source.Output, manifestFile storage.File) error {
	traceFile, err := out.Finish()
	if err != nil {
		return err
	}
	j.result.Aliases = j.sharer.Aliases()
	manifest, err := j.sharer.Manifest(traceFile)
	if err != nil {
		return err
	}
	if err := rundir.WriteJSON(manifestFile, manifest); err != nil {
		return err
	}
	return storage.CommitAll(traceFile, manifestFile)
}

func writeSanitized(w io.Writer, s sanitized) error {
	text := fmt.Sprintf("Wrote %d requests to %s: %d redacted, %d as shape\n", s.Requests, s.Out, s.Redact, s.Shape)
	if s.Redact > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(s.Replaced)) {
			counts = append(counts, fmt.Sprint(s.Replaced[kind], " ", kind))
		}
		text += "Replaced, counting repeats: " + cmp.Or(strings.Join(counts, ", "), "nothing") + "\n"
	}
	if s.FellBack > 0 {
		text += fmt.Sprintf("%d fell back to shape: images, sounds and token ids cannot be redacted\n", s.FellBack)
	}
	if s.Manifest != "" {
		text += "Wrote " + s.Manifest + "\n"
	}
	for _, a := range s.Aliases {
		text += fmt.Sprintf("  %s stands for %q\n", a.Alias, a.Name)
	}
	switch {
	case len(s.Dropped) > 0:
		text += "Left out: " + strings.Join(s.Dropped, ", ") + "\n"
	case s.Manifest != "":
		text += "Any latencies and cache counts remain, and describe your server; --drop latencies,cache-counts leaves them out\n"
	}
	if s.Redact > 0 {
		text += "Text that no rule matched remains; 'tokentape audit --review' lists it for a person to read\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

// eachRecord visits a trace in arrival order, and shows how far it has come.
func eachRecord(c *cli.Context, records *source.Trace, doing string, visit func(*format.Record) error) error {
	var done atomic.Int64
	stop := progress.New(c.App.ErrWriter).Follow(func() string { return fmt.Sprintf("%s: %d of %d", doing, done.Load(), records.Len()) })
	defer stop()
	for i := range records.Len() {
		record, err := records.At(i)
		if err := cmp.Or(err, c.Err()); err != nil {
			return err
		}
		if err := visit(record); err != nil {
			return err
		}
		done.Add(1)
	}
	return nil
}
