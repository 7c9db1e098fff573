package capture

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/atomicfile"
)

// An output is a capture's records in one encoding: one file, unless writing fails.
type output struct {
	stem     string
	encoding format.Encoding
	create   func(path string, encoding format.Encoding) (traceFile, error)

	file    traceFile // nil until there is something to write
	writer  *format.Writer
	path    string
	written tally                 // in the open file
	safe    tally                 // the part of that which a failure would spare
	atRisk  map[string]format.Gap // the gaps that a failure would leave, by reason

	finished []finishedFile
	failure  error // the latest
}

type tally struct{ requests, gaps int }

type finishedFile struct {
	path     string
	requests int
}

// traceFile is a file being written.
type traceFile interface {
	io.Writer
	// Keep makes what was written so far survive an Abort, and reports whether
	// this kind of file can.
	Keep() bool
	Commit() error
	Abort()
}

var errWriterPanic = errors.New("the trace writer panicked")

// store returns the records that it took, and the gaps that stand for any lost.
func (o *output) store(batch []*format.Record) (stored []*format.Record, lost []format.Gap, err error) {
	var refusal error
	err = errWriterPanic
	survives(func() { stored, refusal, err = o.write(batch) })
	if err != nil {
		stored = nil
		lost = slices.Collect(maps.Values(o.atRisk))
		o.abandon(err)
	}
	rest := stored
	for _, r := range batch {
		if len(rest) == 0 || rest[0] != r {
			lost = append(lost, gapFor(r))
			continue
		}
		rest = rest[1:]
		o.count(r)
	}
	if err != nil {
		return nil, lost, err
	}
	if o.file.Keep() {
		o.safe = o.written
		clear(o.atRisk)
	}
	return stored, lost, refusal
}

// write tells a refused record, after which the file is still sound, from a
// failure of the file.
func (o *output) write(batch []*format.Record) (stored []*format.Record, refusal, failure error) {
	if o.file == nil {
		if err := o.open(); err != nil {
			return nil, nil, err
		}
	}
	for _, r := range batch {
		if err := o.writer.Write(r); err != nil {
			refusal = err
		} else {
			stored = append(stored, r)
		}
	}
	return stored, refusal, o.writer.Flush()
}

func (o *output) open() error {
	o.path = o.stem + extensions[o.encoding]
	if n := len(o.finished); n > 0 {
		o.path = fmt.Sprintf("%s-%d%s", o.stem, n+1, extensions[o.encoding])
	}
	file, err := o.create(o.path, o.encoding)
	if err != nil {
		return err
	}
	o.file, o.atRisk = file, map[string]format.Gap{}
	o.writer, err = format.NewWriter(file, o.encoding)
	return err
}

func (o *output) count(r *format.Record) {
	if r.Gap != nil {
		o.written.gaps++
	} else {
		o.written.requests++
	}
	gap := gapFor(r)
	o.atRisk[gap.Reason] = merge(o.atRisk[gap.Reason], gap)
}

// gapFor is what must be said instead if a record cannot be stored.
func gapFor(r *format.Record) format.Gap {
	if r.Gap != nil {
		return *r.Gap
	}
	return single(dropWriteError, r.Arrival)
}

func (o *output) abandon(cause error) {
	o.failure = cause
	if o.file != nil {
		o.file.Abort()
	}
	o.finish(o.safe)
}

func (o *output) finish(kept tally) {
	if kept != (tally{}) {
		o.finished = append(o.finished, finishedFile{o.path, kept.requests})
	}
	o.file, o.writer, o.atRisk, o.written, o.safe = nil, nil, nil, tally{}, tally{}
}

func (o *output) seal() error {
	if o.file == nil {
		return nil
	}
	err := errWriterPanic
	survives(func() { err = o.writer.Close() })
	if err == nil {
		err = o.file.Commit()
	}
	if err != nil {
		o.abandon(err)
		return fmt.Errorf("cannot seal the trace: %w", err)
	}
	o.finish(o.written)
	return nil
}

func createFile(path string, encoding format.Encoding) (traceFile, error) {
	if encoding == format.Parquet {
		f, err := atomicfile.Create(path, false)
		return wholeFile{f}, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return &lineFile{file: f}, err
}

// A wholeFile is of no use until it is sealed, and has no final name till then.
type wholeFile struct{ *atomicfile.File }

func (wholeFile) Keep() bool { return false }

// A lineFile is written under its final name, since every flush leaves it readable.
type lineFile struct {
	file       *os.File
	size, kept int64
}

func (f *lineFile) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	f.size += int64(n)
	return n, err
}

func (f *lineFile) Keep() bool {
	f.kept = f.size
	return true
}

func (f *lineFile) Commit() error {
	if err := f.file.Sync(); err != nil {
		return err
	}
	return f.file.Close()
}

// Abort cuts off a batch that was written in part, since it counts as dropped.
func (f *lineFile) Abort() {
	_ = f.file.Truncate(f.kept)
	_ = f.file.Close()
	if f.kept == 0 {
		_ = os.Remove(f.file.Name())
	}
}
