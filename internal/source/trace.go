// Package source finds the traces that a command names and presents them as one,
// in arrival order. It also creates the traces that commands write.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
)

// Trace is the records of one or more files. Only an index is kept in memory.
type Trace struct {
	spool    *spool
	index    []entry
	warnings []string
}

type entry struct {
	arrival int64
	place   place
}

// Open reads every path, each a file, a folder or "-" for stdin. A record whose
// id was met before is left out. It is an error if no record is found.
func Open(ctx context.Context, paths []string, stdin io.Reader) (*Trace, error) {
	inputs, err := find(ctx, paths)
	if err != nil {
		return nil, err
	}
	spool, err := newSpool()
	if err != nil {
		return nil, err
	}
	l := loader{
		Trace:  &Trace{spool: spool},
		stdin:  stdin,
		seen:   map[uuid.UUID]struct{}{},
		clocks: map[string]string{},
	}
	if err := l.loadAll(ctx, paths, inputs); err != nil {
		_ = l.Close()
		return nil, err
	}
	slices.SortStableFunc(l.index, func(a, b entry) int { return cmp.Compare(a.arrival, b.arrival) })
	return l.Trace, nil
}

// Len is the number of records, gaps included.
func (t *Trace) Len() int { return len(t.index) }

// At returns a fresh copy of the i-th record to arrive. It is safe for
// concurrent use.
func (t *Trace) At(i int) (*format.Record, error) {
	if i < 0 || i >= len(t.index) {
		return nil, fmt.Errorf("no record %d in a trace of %d", i, len(t.index))
	}
	return t.spool.read(t.index[i].place)
}

// Warnings has a line for each file that was read only in part, or passed over
// although its name suggests a trace.
func (t *Trace) Warnings() []string { return t.warnings }

// Close frees the temporary file.
func (t *Trace) Close() error { return t.spool.close() }

// loader holds what is needed only while a Trace is being built.
type loader struct {
	*Trace
	stdin  io.Reader
	seen   map[uuid.UUID]struct{}
	clocks map[string]string // the first file on each clock
}

func (l *loader) loadAll(ctx context.Context, paths []string, inputs [][]input) error {
	for i, group := range inputs {
		traces, warned := 0, len(l.warnings)
		for _, in := range group {
			err := l.load(ctx, in)
			var other interface{ NotTrace() }
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case err == nil:
				traces++
			case errors.Is(err, format.ErrCutShort):
				traces++
				l.warn("%s: %v; the records before it were read", in.name(), err)
			case in.found && errors.As(err, &other):
				if !in.plainJSON() {
					l.warn("%s was passed over: %v", in.name(), err)
				}
			default:
				return fmt.Errorf("%s: %w", in.name(), err)
			}
		}
		if traces == 0 {
			return fmt.Errorf("no traces in %s: name a trace file, or the folder given to capture --out%s", paths[i], l.firstWarning(warned))
		}
	}
	if len(l.index) == 0 {
		names := make([]string, len(paths))
		for i, path := range paths {
			names[i] = input{path: path}.name()
		}
		return fmt.Errorf("no records in %s: send some requests through capture first%s", strings.Join(names, ", "), l.firstWarning(0))
	}
	return l.spool.finish()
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

func (l *loader) load(ctx context.Context, in input) error {
	content, err := in.open(ctx, l.stdin)
	if err != nil {
		return err
	}
	defer content.Close()
	records, err := openRecords(content.Reader)
	if err != nil {
		return err
	}
	defer records.Close()
	for ctx.Err() == nil {
		rec, err := records.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := l.add(rec, in.name()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// recordReader is what a file format provides. It follows format.Reader.
type recordReader interface {
	Read() (*format.Record, error)
	Close() error
}

// openRecords picks the reader for some content.
func openRecords(content io.Reader) (recordReader, error) {
	return format.NewReader(content)
}

func (l *loader) add(rec *format.Record, file string) error {
	if _, twice := l.seen[rec.ID]; twice {
		return nil
	}
	l.seen[rec.ID] = struct{}{}
	if _, known := l.clocks[rec.Clock]; !known {
		l.clocks[rec.Clock] = file
		if utc, relative := l.clocks[trace.ClockUTC], l.clocks[trace.ClockRelative]; utc != "" && relative != "" {
			return fmt.Errorf("cannot merge utc arrivals (%s) with relative ones (%s): use them one at a time", utc, relative)
		}
	}
	place, err := l.spool.write(rec)
	l.index = append(l.index, entry{rec.Arrival, place})
	return err
}
