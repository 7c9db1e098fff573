// Package table holds the benchmark's figures, judges them against their targets, and prints them.
package table

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/base/stats"
)

// Figure is one program's result in one row.
type Figure struct {
	Program string    `json:"program"`
	Values  []float64 `json:"values"` // one for each repeat
	Median  *float64  `json:"median"`
	// Over means that the true figure is higher, by an unknown amount.
	Over    bool   `json:"over,omitempty"`
	Note    string `json:"note,omitempty"`
	Missing string `json:"missing,omitempty"` // why there is no figure
	// Earlier means that it was kept from an earlier run, and Busy that the machine was busy then.
	Earlier bool `json:"earlier,omitempty"`
	Busy    bool `json:"busy,omitempty"`
}

// NotRun is why a program that was not chosen has no figure.
const NotRun = "not run"

// Add takes in one repeat.
func (f *Figure) Add(value float64) {
	f.Values = append(f.Values, value)
	f.Median = new(Percentile(f.Values, 50))
}

// Remark adds to the note.
func (f *Figure) Remark(note string) { f.Note = strings.TrimPrefix(f.Note+"; "+note, "; ") }

// Drop leaves the program without a figure.
func (f *Figure) Drop(reason string) { *f = Figure{Program: f.Program, Missing: reason} }

// Percentile leaves the values in their order.
func Percentile(values []float64, p float64) float64 {
	return stats.Percentile(slices.Sorted(slices.Values(values)), p)
}

// Row is one thing measured.
type Row struct {
	Name    string    `json:"name"`
	Unit    string    `json:"unit"`
	Ours    Figure    `json:"ours"`
	Peers   []*Figure `json:"peers"`
	Targets []Target  `json:"targets"`
	// Either means that one target is enough.
	Either  bool    `json:"either,omitempty"`
	Verdict Verdict `json:"verdict,omitempty"`
}

// Of returns a program's figure, and adds it if it is new.
func (r *Row) Of(program string) *Figure {
	if program == r.Ours.Program {
		return &r.Ours
	}
	i := slices.IndexFunc(r.Peers, func(f *Figure) bool { return f.Program == program })
	if i < 0 {
		i, r.Peers = len(r.Peers), append(r.Peers, &Figure{Program: program})
	}
	return r.Peers[i]
}
