package format

import (
	"errors"
	"fmt"
)

// maxIdleLines bounds a run of blank or bad lines, of which a small compressed
// file can hold billions.
const maxIdleLines = 1 << 20

// Skipped is the damage that a Reader has passed over.
type Skipped struct {
	Records int   // lines or rows
	Bytes   int64 // of zstd data, which held an unknown number of records
	First   error // the first cause, with its place
}

// damage is an error after which the decoder can go on.
type damage struct {
	error
	records int
	bytes   int64
}

func (d damage) Unwrap() error { return d.error }

// SkipBad makes Read pass over a bad line or row, and the rest of a damaged zstd
// frame or Parquet row group. Records from before the damage in a frame have not
// met its checksum. What cannot be passed over is still an error.
func (r *Reader) SkipBad() { r.skipBad = true }

// Skipped tells what SkipBad has left out so far.
func (r *Reader) Skipped() Skipped { return r.skipped }

func (r *Reader) decodePastDamage() (*Record, error) {
	// A file that begins with this much else is not a damaged trace.
	const maxStrangeLines = 100
	for n := range maxIdleLines {
		rec, err := r.dec.decode()
		d, passable := errors.AsType[damage](err)
		_, strange := errors.AsType[notTraceError](r.skipped.First)
		if strange && !r.started && err != nil && (!passable || n >= maxStrangeLines) {
			err, r.skipped = r.skipped.First, Skipped{}
			return nil, err
		}
		if !passable {
			r.started = true
			return rec, err
		}
		r.skipped.Records += d.records
		r.skipped.Bytes += d.bytes
		if r.skipped.First == nil {
			r.skipped.First = d.error
		}
	}
	return nil, fmt.Errorf("over %d records in a row are bad", maxIdleLines)
}
