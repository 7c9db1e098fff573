// Package source finds the traces that a command names and presents them as one,
// in arrival order. It also creates the traces that commands write.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/base/compact"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/trace/segment"
	"github.com/tokentape/tokentape/internal/trace/source/foreign"
)

// Trace is the records of one or more files. Only an index is kept in memory.
type Trace struct {
	spool    spool
	index    *compact.Table[entryField]
	files    []*foreign.File // those that were imported
	warnings []string
	imports  []*foreign.Contents // one for each format
	formats  []string
	unused   []string
	damaged  bool
}

// Options settle what a file in another tool's format leaves open, and whether
// damage is passed over.
type Options = foreign.Options

// Open reads every path, each a file, a folder or "-" for stdin. A record whose
// id was met before is left out. It is an error if no record is found.
func Open(ctx context.Context, paths []string, stdin io.Reader) (*Trace, error) {
	return OpenWith(ctx, paths, stdin, Options{})
}

// OpenWith is Open with options.
func OpenWith(ctx context.Context, paths []string, stdin io.Reader, options Options) (*Trace, error) {
	inputs, err := find(ctx, paths, options.SkipBad)
	if err != nil {
		return nil, err
	}
	l := loader{
		Trace:    new(Trace),
		stdin:    stdin,
		importer: &foreign.Importer{Options: options},
		intake:   newIntake(),
		clocks:   map[string]string{},
	}
	if err := l.loadAll(ctx, paths, inputs); err != nil {
		_ = l.Close()
		return nil, err
	}
	l.index, l.spool.record, l.spool.smaller = l.intake.index(), nil, nil
	return l.Trace, nil
}

// Len is the number of records, gaps included.
func (t *Trace) Len() int { return t.index.Len() }

// At returns a fresh copy of the i-th record to arrive. It is safe for
// concurrent use.
func (t *Trace) At(i int) (*format.Record, error) {
	if i < 0 || i >= t.index.Len() {
		return nil, fmt.Errorf("no record %d in a trace of %d", i, t.index.Len())
	}
	e := t.index.Row(i)
	rec, err := t.spool.read(e)
	if file := e.Int(entryFile); err == nil && file > 0 {
		t.files[file-1].Finish(e.Int(entryNumber), rec)
	}
	return rec, err
}

// Warnings has a line for each file that was read only in part, or passed over
// although its name suggests a trace.
func (t *Trace) Warnings() []string { return t.warnings }

// Imports has a line for each other tool's format that was read.
func (t *Trace) Imports() (lines []string) {
	for _, contents := range t.imports {
		lines = append(lines, contents.String())
	}
	return lines
}

// Unused names the options that no file had a use for, and the formats that were read.
func (t *Trace) Unused() (flags, formats []string) { return t.unused, t.formats }

// Damaged reports whether any damage was skipped.
func (t *Trace) Damaged() bool { return t.damaged }

// Close frees the temporary file.
func (t *Trace) Close() error { return t.spool.Close() }

// loader holds what is needed only while a Trace is being built.
type loader struct {
	*Trace
	stdin    io.Reader
	importer *foreign.Importer
	intake   *intake
	clocks   map[string]string // the first file on each clock
}

func (l *loader) loadAll(ctx context.Context, paths []string, inputs [][]input) error {
	for i, group := range inputs {
		formats, warned := map[string]bool{}, len(l.warnings)
		for _, in := range group {
			name, err := l.load(ctx, in)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case err == nil:
				formats[name] = true
			case errors.Is(err, format.ErrCutShort) && segment.IsOpen(in.path):
				formats[name] = true
				l.warn("%s is still being written, or was left by a crash: %v; the records before it were read", in.name(), err)
			case errors.Is(err, format.ErrCutShort):
				formats[name] = true
				l.warn("%s: %v; the records before it were read", in.name(), err)
			case in.found && isNotTrace(err):
				if !in.plainJSON() {
					l.warn("%s was passed over: %v", in.name(), err)
				}
			case isNotTrace(err):
				return fmt.Errorf("%s: %w", in.name(), err)
			case errors.As(err, new(unreadable)) && l.importer.SkipBad:
				formats[name] = true
				l.warn("%s: skipped the rest of the file, with an unknown number of records: %v", in.name(), err)
			case errors.As(err, new(unreadable)), errors.As(err, new(foreign.RowError)) && !l.importer.SkipBad:
				return fmt.Errorf("%s: %w (--skip-bad leaves out what cannot be read)", in.name(), err)
			default:
				return fmt.Errorf("%s: %w", in.name(), err)
			}
		}
		l.formats = slices.AppendSeq(l.formats, maps.Keys(formats))
		if len(formats) > 1 {
			l.warn("%s holds several formats (%s), and all are read; name the files if some do not belong", paths[i], strings.Join(slices.Sorted(maps.Keys(formats)), ", "))
		}
		if len(formats) == 0 {
			return fmt.Errorf("no traces in %s: name a trace file, or the folder given to capture --out%s", paths[i], l.firstWarning(warned))
		}
	}
	l.warnings = append(l.warnings, l.importer.End()...)
	l.warnOfOverlaps()
	if l.unused = l.importer.Unused(); len(l.intake.admitted) > 0 && !l.importer.Shared {
		return foreign.RefuseUnused(l.unused, l.formats)
	}
	if len(l.intake.admitted) == 0 {
		names := make([]string, len(paths))
		for i, path := range paths {
			names[i] = input{path: path}.name()
		}
		if len(l.warnings) > 0 {
			return fmt.Errorf("no records in %s%s", strings.Join(names, ", "), l.firstWarning(0))
		}
		if len(l.imports) > 0 {
			return fmt.Errorf("no records in %s: it has the columns of %s, and no rows", strings.Join(names, ", "), l.imports[0].Format)
		}
		if slices.ContainsFunc(paths, notOfCapture.MatchString) {
			return fmt.Errorf("no records in %s: it is empty", strings.Join(names, ", "))
		}
		return fmt.Errorf("no records in %s: send some requests through capture first", strings.Join(names, ", "))
	}
	return nil
}

// notOfCapture matches a name that capture never gives a file.
var notOfCapture = regexp.MustCompile(`(?i)\.(?:[ct]sv|json|txt|log)(?:\.gz|\.zst)?$`)

func (l *loader) noteImport(in input, format string, contents *foreign.Contents) {
	i := slices.IndexFunc(l.imports, func(c *foreign.Contents) bool { return c.Format == format })
	if i < 0 {
		i, l.imports = len(l.imports), append(l.imports, &foreign.Contents{Format: format, First: in.name()})
	}
	l.imports[i].Join(contents)
}

func (l *loader) warnOfOverlaps() {
	for i, a := range l.imports {
		for _, b := range l.imports[:i] {
			if a.Overlaps(b) {
				l.warn("%s (%s) and %s (%s) cover the same time, and a call that both logged counts twice", b.First, b.Format, a.First, a.Format)
			}
		}
	}
}

func (l *loader) warn(layout string, args ...any) {
	l.warnings = append(l.warnings, fmt.Sprintf(layout, args...))
}

// firstWarning is a likely cause to add to an error, after which no one would
// see the warnings.
func (l *loader) firstWarning(from int) string {
	if from >= len(l.warnings) {
		return ""
	}
	return " (" + l.warnings[from] + ")"
}

// keep puts a record in the spool, and adds its entry to the intake.
func (l *loader) keep(rec *format.Record, in input) error {
	if _, known := l.clocks[rec.Clock]; !known {
		l.clocks[rec.Clock] = in.name()
		if utc, relative := l.clocks[trace.ClockUTC], l.clocks[trace.ClockRelative]; utc != "" && relative != "" {
			return fmt.Errorf("cannot merge utc arrivals (%s) with relative ones (%s): use them one at a time", utc, relative)
		}
	}
	e := l.intake.entries.Add()
	e.SetUint(entryArrival, uint64(rec.Arrival))
	setID(e, rec.ID)
	return l.spool.write(rec, e)
}
