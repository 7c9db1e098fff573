// Package workload plans a trace before anything is selected or sent: it links
// sessions, gives every distinct block a token count that never changes, and
// rebuilds request bodies from those counts.
package workload

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/compact"
)

// Records is a trace in arrival order.
type Records interface {
	Len() int
	At(i int) (*format.Record, error)
}

// Plan is an index of a trace. Bodies stay in the trace until they are built.
type Plan struct {
	Templates  []*Template
	Sessions   int
	Dropped    int     // requests that the proxy served and could not record
	SampleRate float64 // the smallest share of sessions that a proxy kept; zero if none sampled
	Hash       string  // of the records, whichever files held them
	Clock      string
	Sources    []string
	Keys       int // how many different keys sanitized the shape records

	requests compact.Table[requestField]
	traits   []traits
	sessions sessionTable
	spans    spanTable
	parts    partTable
	votes    []vote
	records  Records
	gaps     []int             // indexes in records
	names    map[string]uint64 // tool names, numbered so that no two get the same word
}

// Load reads a trace once and sizes it for a template that adds nothing.
// Calibrate and Size then fit it to a server.
func Load(ctx context.Context, records Records) (*Plan, error) {
	p, err := index(ctx, records)
	if err != nil {
		return nil, err
	}
	p.estimateOutputs()
	p.Size()
	return p, nil
}

// Len is the number of requests.
func (p *Plan) Len() int { return p.requests.Len() }

// Request returns the ith request to arrive, as the plan is sized now. It is
// safe for concurrent use.
func (p *Plan) Request(i int) *Request { return p.fetch(i, new(fetched)) }

// All yields every request, in arrival order.
func (p *Plan) All() iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for i := 0; i < p.Len() && yield(p.Request(i)); i++ {
		}
	}
}

// Some yields the requests with the given indexes.
func (p *Plan) Some(indexes []int) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for i := 0; i < len(indexes) && yield(p.Request(indexes[i])); i++ {
		}
	}
}

// Warnings are what anyone who draws conclusions from the trace must know.
func (p *Plan) Warnings() []string {
	var warnings []string
	if p.Dropped > 0 {
		warnings = append(warnings, fmt.Sprintf("the proxy served %d requests that it could not record, so the trace understates the load", p.Dropped))
	}
	if p.SampleRate > 0 {
		warnings = append(warnings, fmt.Sprintf("the proxy kept only %.3g%% of the sessions, so 1x is that share of the load; replay the whole of it with --users %.3gx", 100*p.SampleRate, 1/p.SampleRate))
	}
	if p.Keys > 1 {
		warnings = append(warnings, fmt.Sprintf("the records were made with %d different keys and share no prefixes or sessions across them; give every proxy the same --key-file", p.Keys))
	}
	if n := p.countsOnly(); n > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %d requests have lengths only: what their prompts shared is unknown, and they are rebuilt sharing nothing", n, p.Len()))
	}
	return warnings
}

func (p *Plan) countsOnly() (n int) {
	for i := range p.Len() {
		if t := p.traitsOf(i); t.bodiless && t.blockSize == 0 {
			n++
		}
	}
	return n
}

// Records calls visit, in arrival order, with the records of some of the plan's
// requests, and with every gap record.
func (p *Plan) Records(requests iter.Seq[*Request], visit func(*format.Record) error) error {
	indexes := slices.Clone(p.gaps)
	for r := range requests {
		indexes = append(indexes, r.record)
	}
	slices.Sort(indexes)
	for _, i := range indexes {
		record, err := p.records.At(i)
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parse returns a request's whole body, as bytes and parsed.
func (p *Plan) parse(r *Request, record *format.Record) ([]byte, *api.Request, error) {
	stored, err := p.storedBody(r, record)
	if err != nil {
		return nil, nil, err
	}
	body, err := r.API.Parse(stored)
	return stored, body, err
}
