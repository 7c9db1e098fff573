package sanitize

import (
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/shape"
)

// A Series sanitizes the records of one file. Where a shape record's history repeats a
// text that an earlier record has in full, it keeps only that text's size and last
// hash, so a turn of a long session costs about what is new in it. Begin another for each
// file, and after a record could not be stored. It is not safe for concurrent use.
type Series struct {
	sanitizer *Sanitizer
	memory    *shape.Memory
}

// NewSeries begins a series.
func (s *Sanitizer) NewSeries() *Series { return &Series{s, shape.NewMemory()} }

// Record is [Sanitizer.Record] for the next record of the series.
func (s *Series) Record(in *format.Record) *format.Record { return s.sanitizer.record(in, s.memory) }
