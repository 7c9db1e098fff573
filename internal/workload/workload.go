// Package workload is a trace as every command sees it. A [Workload] is loaded
// once and never changes: it links sessions, and knows which text the requests
// share. A [Sizing] gives that text the token counts that suit one target, and
// rebuilds request bodies from them.
package workload

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/compact"
	"github.com/tokentape/tokentape/internal/trace"
)

// Records is a trace in arrival order.
type Records interface {
	Len() int
	At(i int) (*format.Record, error)
}

// Workload is an index of a trace. Bodies stay in the trace until they are built.
// Nothing changes it after Load, so it is safe for concurrent use.
type Workload struct {
	Templates  []*Template
	Sessions   int
	Dropped    int // requests that the proxy served and could not record
	Pauses     Pauses
	SampleRate float64 // the smallest share of sessions that a proxy kept; zero if none sampled
	Hash       string  // of the records, whichever files held them
	Clock      string
	Sources    []string
	Keys       int // how many different keys sanitized the shape records

	requests     compact.Table[requestField]
	traits       []traits
	sessions     sessionTable
	spans        spanTable
	parts        partTable
	samples      []forkSample
	recording    Recording
	blocks       map[origin]blockSize
	lost         []lostField
	unfollowed   bool // there were more lost fields than that
	records      Records
	holdsText    bool
	abridged     bool              // some text is
	cutHistories int               // requests with an abridged text that the trace does not spell out
	gaps         []int             // indexes in records
	names        map[string]uint64 // tool names, numbered so that no two get the same word

	// plain is the sizing for a template that adds nothing.
	plain func() *Sizing
}

// Load reads a trace. The records must stay open while the workload is in use.
func Load(ctx context.Context, records Records) (*Workload, error) {
	w, seen, err := index(ctx, records, nil)
	if err != nil {
		return nil, err
	}
	for i, f := range w.lost {
		w.lost[i].finding = w.weigh(f, seen[i])
	}
	if slices.ContainsFunc(w.lost, lostField.standsIn) {
		return w.reload(ctx, records) // the prompts have gained parts
	}
	return w, nil
}

// reload reads the workload's requests again, with what was found of their lost fields.
func (w *Workload) reload(ctx context.Context, records Records) (*Workload, error) {
	findings := map[string]finding{}
	for _, f := range w.lost {
		findings[f.path] = f.finding
	}
	again, _, err := index(ctx, records, findings)
	return again, err
}

// Len is the number of requests.
func (w *Workload) Len() int { return w.requests.Len() }

// Replicas counts those that the records name.
func (w *Workload) Replicas() int {
	names := map[string]bool{}
	for _, t := range w.traits {
		names[t.replica] = true
	}
	delete(names, "")
	return len(names)
}

// MadeUp reports whether no record stands for real text, as in what generate writes. Its texts part ways between blocks.
func (w *Workload) MadeUp() bool { return w.Keys == 0 && !w.holdsText }

// Date is when an arrival was, in UTC, or nil if the trace has no dates.
func (w *Workload) Date(arrival time.Duration) *time.Time {
	if w.Clock != trace.ClockUTC {
		return nil
	}
	return new(time.UnixMicro(arrival.Microseconds()).UTC())
}

// Request returns the ith request to arrive, sized for a template that adds nothing.
func (w *Workload) Request(i int) *Request { return w.plain().Request(i) }

// Scan yields every request, in arrival order, at less cost than All: each is
// good only until the next.
func (w *Workload) Scan(yield func(*Request) bool) { w.plain().Scan(yield) }

// ScanSome is Scan for the requests with some indexes. Nil stands for all.
func (w *Workload) ScanSome(indexes []int) iter.Seq[*Request] {
	if indexes == nil {
		return w.Scan
	}
	return func(yield func(*Request) bool) {
		var room fetched
		for i := 0; i < len(indexes) && yield(w.plain().fetch(indexes[i], &room)); i++ {
		}
	}
}

// All yields every request, in arrival order.
func (w *Workload) All() iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for i := 0; i < w.Len() && yield(w.Request(i)); i++ {
		}
	}
}

// Some yields the requests with the given indexes.
func (w *Workload) Some(indexes []int) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for i := 0; i < len(indexes) && yield(w.Request(indexes[i])); i++ {
		}
	}
}

// Warnings are what anyone who draws conclusions from the trace must know.
func (w *Workload) Warnings() []string {
	var warnings []string
	if w.Dropped > 0 {
		warnings = append(warnings, fmt.Sprintf("the proxy served %d requests that it could not record, so the trace understates the load", w.Dropped))
	}
	if len(w.Pauses) > 0 {
		warnings = append(warnings, w.Pauses.warning())
	}
	if w.SampleRate > 0 {
		warnings = append(warnings, fmt.Sprintf("the proxy kept only %.3g%% of the sessions, so 1x is that share of the load; replay the whole of it with --users %.3gx", 100*w.SampleRate, 1/w.SampleRate))
	}
	if w.Keys > 1 {
		warnings = append(warnings, fmt.Sprintf("the records were made with %d different keys and share no prefixes or sessions across them; give every proxy the same --key-file", w.Keys))
	}
	if w.cutHistories > 0 {
		warnings = append(warnings, w.cutWarning())
	}
	if n := w.countsOnly(); n > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %d requests have lengths only: what their prompts shared is unknown, and they are rebuilt sharing nothing", n, w.Len()))
	}
	return slices.Concat(warnings, w.recording.warnings(), w.lostWarnings())
}

func (w *Workload) countsOnly() (n int) {
	for i := range w.Len() {
		if t := w.traitsOf(i); t.bodiless && t.blockSize == 0 {
			n++
		}
	}
	return n
}

// parse returns a request's whole body, as bytes and parsed.
func (w *Workload) parse(r *Request, record *format.Record) ([]byte, *api.Request, error) {
	stored, err := w.storedBody(r, record)
	if err != nil {
		return nil, nil, err
	}
	body, err := r.API.Parse(stored)
	return stored, body, err
}
