// Package guard stands between a trace that is read and the sanitized one that
// is written from it. A sanitizer believes what a record says of its mode, and
// falls back in silence; a Guard checks the first, and counts or refuses the second.
package guard

import (
	"fmt"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/audit"
	"github.com/tokentape/tokentape/internal/privacy/share"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/sanitize"
)

// Guard takes the records of one trace, in arrival order.
type Guard struct {
	Mode      string // the sanitizer's: shape or redact
	Sanitizer *sanitize.Sanitizer
	Sharer    *share.Sharer // nil unless the trace is to leave its owner

	// Counts of the requests that have passed, by the mode that they came out in.
	Redact, Shape int
	FellBack      int // of Shape, those for which redact was asked

	series *sanitize.Series
}

// Record returns what may be written of a record. After an error, none of the
// trace may be kept.
func (g *Guard) Record(in *format.Record) (*format.Record, error) {
	if audit.HasStrayText(in) {
		return nil, fmt.Errorf("record %s says that it is shape, but holds text ('tokentape audit' shows where)", in.ID)
	}
	if g.series == nil {
		g.series = g.Sanitizer.NewSeries()
	}
	out := g.series.Record(in)
	if err := g.Sanitizer.Err(); err != nil {
		return nil, err
	}
	g.count(in, out)
	if g.Sharer != nil {
		return g.Sharer.Record(out), nil
	}
	return out, nil
}

func (g *Guard) count(in, out *format.Record) {
	switch {
	case out.Kind == trace.KindGap:
	case out.Mode == trace.ModeRedact:
		g.Redact++
	default:
		g.Shape++
		if g.Mode == trace.ModeRedact && in.Mode != trace.ModeShape {
			g.FellBack++
		}
	}
}
