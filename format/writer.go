package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/pretty"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Encoding is a way to store records.
type Encoding int

const (
	JSONL   Encoding = iota // one JSON object a line
	Zstd                    // JSONL, compressed with zstd
	Parquet                 // typed columns; readable only once closed
)

var (
	errClosed   = errors.New("trace is already closed")
	errTooLarge = fmt.Errorf("record is larger than %d MiB", maxRecordBytes>>20)
)

type encoder interface {
	encode(*Record) error
	flush() error
	close() error
}

// A Writer stores records in one encoding. It is not safe for concurrent use.
type Writer struct {
	enc encoder
	err error // the first failure of the output, after which the file has a hole

	// Reused for each record's cleaned copy.
	record      Record
	body, reply []byte
}

// NewWriter returns a Writer that writes to w. The trace is complete only after
// Close.
func NewWriter(w io.Writer, enc Encoding) (*Writer, error) {
	var (
		e   encoder
		err error
	)
	switch enc {
	case JSONL:
		e = newLineEncoder(w)
	case Zstd:
		e, err = newZstdEncoder(w)
	case Parquet:
		e, err = newParquetEncoder(w)
	default:
		err = fmt.Errorf("unknown trace encoding %d", enc)
	}
	if err != nil {
		return nil, err
	}
	return &Writer{enc: e}, nil
}

// Write adds a record, which it neither changes nor keeps. Body and Reply are
// stored without white space between tokens, and bytes that are not UTF-8 are
// replaced by U+FFFD.
//
// An invalid record is refused and leaves the Writer usable. After a failure of
// the underlying writer, every call returns that error.
func (w *Writer) Write(r *Record) error {
	if w.err != nil {
		return w.err
	}
	if err := w.prepare(r); err != nil {
		return fmt.Errorf("cannot write record: %w", err)
	}
	w.err = w.enc.encode(&w.record)
	return w.err
}

// Flush hands everything written so far to the underlying writer, in a form
// that can be read even if Close never happens. For Parquet it does nothing.
func (w *Writer) Flush() error {
	if w.err == nil {
		w.err = w.enc.flush()
	}
	return w.err
}

// Close finishes the trace. It does not close the underlying writer, and a
// second call repeats the first one's result.
func (w *Writer) Close() error {
	if errors.Is(w.err, errClosed) {
		return nil
	}
	if w.err == nil {
		w.err = w.enc.close()
	}
	if w.err != nil {
		return w.err
	}
	*w = Writer{err: errClosed}
	return nil
}

// prepare leaves in w.record a copy of r that every encoding stores alike.
func (w *Writer) prepare(r *Record) error {
	c := &w.record
	*c = *r
	if c.V == 0 {
		c.V = Version
	}
	if err := check(c); err != nil {
		return err
	}
	if c.Gap != nil {
		c.Gap = new(*c.Gap)
	}
	if c.Prefix != nil {
		c.Prefix = new(*c.Prefix)
	}
	w.body = append(w.body[:0], r.Body...)
	w.reply = append(w.reply[:0], r.Reply...)
	c.Body, c.Reply, c.LeftOut = w.body, w.reply, bytes.Clone(r.LeftOut)

	size, err := clean(c, fields)
	if err == nil && size > maxRecordBytes {
		return errTooLarge
	}
	return err
}

// clean normalises the fields in place, and returns an upper bound on their
// size as JSON.
func clean(r *Record, list []field) (size int, err error) {
	const perField, perEscape, perID = 64, len(`\u0000`), len(`"18446744073709551615",`)
	for _, f := range list {
		size += perField
		if f.members != nil {
			if f.present(r) {
				n, err := clean(r, f.members)
				if err != nil {
					return 0, err
				}
				size += n
			}
			continue
		}
		switch p := f.in(r).(type) {
		case *string:
			*p = strings.ToValidUTF8(*p, "\uFFFD")
			size += perEscape * len(*p)
		case **float64:
			if *p != nil && !finite(**p) {
				return 0, fieldError(f.name, errNumber)
			}
		case *[]uint64:
			size += perID * len(*p)
		case *json.RawMessage:
			if len(*p) == 0 {
				continue
			}
			if !utf8.Valid(*p) {
				*p = bytes.ToValidUTF8(*p, []byte("\uFFFD"))
			}
			if !jsonscan.Valid(jsonscan.View(*p)) {
				return 0, fieldError(f.name, errJSON)
			}
			*p = nilIfNull(pretty.UglyInPlace(*p))
			size += len(*p)
		}
	}
	return size, nil
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func nilIfNull(value []byte) json.RawMessage {
	if string(value) == "null" {
		return nil
	}
	return value
}
