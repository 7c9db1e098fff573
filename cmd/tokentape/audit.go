package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/audit"
	"github.com/tokentape/tokentape/internal/privacy/redact"
	"github.com/tokentape/tokentape/internal/privacy/review"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/trace/source"
)

type auditJob struct{ rules, review string }

func auditSections(j *auditJob) []section {
	return []section{{"", []option{
		rulesOption(&j.rules),
		{name: "review", set: toText(&j.review), usage: "write each distinct text once to `FILE`, for a person to read"},
	}}}
}

func auditCommand() *cli.Command {
	return &cli.Command{
		Name:        "audit",
		Usage:       "show what a trace still reveals; exit 3 if it holds a secret or personal data",
		UsageText:   "tokentape audit TRACE... [--rules FILE] [--review FILE] [--json]",
		Description: traceHelp,
		Flags:       append(flagsOf(auditSections(&auditJob{})), skipBadFlag(), switchFlag("force", "", "replace what is at --review"), jsonFlag()),
		Action:      runAudit,
	}
}

func runAudit(c *cli.Context) error {
	var job auditJob
	paths, err := traceArgs(c)
	if err := cmp.Or(err, readOptions(c, auditSections(&job))); err != nil {
		return err
	}
	if job.review == "-" {
		return usageErrorf("--review needs a file: the report goes to standard output, and must hold no text")
	}
	var rules *redact.Rules
	if job.rules != "" {
		if rules, err = redact.LoadRules(job.rules); err != nil {
			return usageErrorf("%w", err)
		}
	}
	auditor, err := audit.New(rules)
	if err != nil {
		return err
	}
	records, err := openTrace(c, paths, reading{})
	if err != nil {
		return err
	}
	defer records.Close()
	if err := eachRecord(c, records, "auditing", func(r *format.Record) error { auditor.Add(r); return nil }); err != nil {
		return err
	}

	report := auditor.Report()
	report.Warnings = records.Warnings()
	if job.review != "" {
		if report.ReviewTexts, err = writeReview(c, records, job.review); err != nil {
			return err
		}
	}
	if err := show(c, report, audit.WriteText); err != nil {
		return err
	}
	warnAll(c.App.ErrWriter, report.Warnings)
	switch {
	case len(report.Findings) > 0:
		return exitError{fmt.Errorf("the audit has findings: %d", len(report.Findings)), exitCheckFailed}
	case len(report.Warnings) > 0:
		// What could not be read would still leave with the file.
		return errors.New("not all of the input could be audited; 'tokentape sanitize' writes a file of the part that was")
	}
	return nil
}

func writeReview(c *cli.Context, records *source.Trace, path string) (texts *int, err error) {
	file, err := storage.Create(path, c.Bool("force"))
	if err != nil {
		return nil, err
	}
	defer file.Abort()
	buffered := bufio.NewWriter(file)
	w, err := review.NewWriter(buffered)
	if err != nil {
		return nil, err
	}
	err = eachRecord(c, records, "listing texts", func(r *format.Record) error {
		for _, text := range review.Texts(r) {
			if err := w.Add(text); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := buffered.Flush(); err != nil {
		return nil, err
	}
	return new(w.Count()), file.Commit()
}

func warnAll(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(w, "warning:", warning)
	}
}
