// Package audit tells a security reviewer what a trace holds and reveals.
package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/privacy/redact"
	"github.com/tokentape/tokentape/internal/privacy/review"
	"github.com/tokentape/tokentape/internal/trace"
)

// Report holds places, types and counts, and never a value.
type Report struct {
	Requests     int                 `json:"requests"`
	Modes        map[string]int      `json:"modes"`
	Fields       []*Field            `json:"text_fields"`
	Findings     []*Finding          `json:"findings"`
	Types        map[string]int      `json:"findings_by_type"`
	Reveals      map[string][]string `json:"reveals"` // by mode
	Measurements []Measurement       `json:"measurements"`
	CannotDetect []string            `json:"cannot_detect"`
	ReviewTexts  *int                `json:"review_texts,omitempty"`
	Warnings     []string            `json:"warnings,omitempty"`
}

// Field is a place in the records that holds readable text.
type Field struct {
	Field   string `json:"field"`
	Records int    `json:"records"`
	Bytes   int    `json:"bytes"`

	last int // the record that was last counted
}

// Finding is where a value first occurs. Start and End count bytes of the field's text.
type Finding struct {
	Type        string `json:"type"`
	Record      string `json:"record"`
	Field       string `json:"field"`
	Start       int    `json:"start"`
	End         int    `json:"end"`
	Occurrences int    `json:"occurrences"` // of the text that holds it
}

// Auditor reads a trace one record at a time.
type Auditor struct {
	detector *redact.Redactor
	report   Report
	records  int
	measured measured
	fields   map[string]*Field
	known    map[string][]*Finding // by the id of the text
}

// New returns an auditor that applies the built-in rules and these, which may be nil.
func New(rules *redact.Rules) (*Auditor, error) {
	detector, err := redact.New([32]byte{}, rules)
	return &Auditor{
		detector: detector,
		report:   Report{Modes: map[string]int{}, Types: map[string]int{}, Findings: []*Finding{}},
		fields:   map[string]*Field{},
		known:    map[string][]*Finding{},
	}, err
}

// Add examines a record. It goes by what the record holds, whatever its mode claims.
func (a *Auditor) Add(r *format.Record) {
	a.records++
	if r.Kind != trace.KindGap {
		a.report.Requests++
		a.report.Modes[modeOf(r)]++
		a.measured.add(r)
	}
	for name, value := range labels(r) {
		a.examine(r, []string{name}, value, false)
	}
	for s := range contents(r) {
		if s.Number {
			a.note(r, s.Path, s.Value, a.detector.Find(s.Value))
		} else {
			a.examine(r, s.Path, s.Value, r.Mode == trace.ModeShape)
		}
	}
}

func modeOf(r *format.Record) string {
	switch {
	case r.Mode == trace.ModeShape, r.Mode == trace.ModeRedact:
		return r.Mode
	case r.Mode != trace.ModeRaw && len(r.Body)+len(r.Reply) == 0:
		return trace.ModeShape
	}
	return trace.ModeRaw
}

func (a *Auditor) examine(r *format.Record, path []string, text string, stray bool) {
	name := pathName(path, false)
	if a.fields[name] == nil {
		a.fields[name] = &Field{Field: name}
	}
	field := a.fields[name]
	field.Bytes += len(text)
	if field.last != a.records {
		field.Records++
		field.last = a.records
	}
	found := a.detector.Find(text)
	if stray {
		found = append(found, redact.Finding{Type: strayText, End: len(text)})
	}
	a.note(r, path, text, found)
}

func (a *Auditor) note(r *format.Record, path []string, text string, found []redact.Finding) {
	if len(found) == 0 {
		return
	}
	// A conversation repeats its history in every request, and one place is enough to look.
	id := review.ID(text) + found[len(found)-1].Type
	if a.known[id] == nil {
		for _, f := range found {
			finding := &Finding{Type: f.Type, Record: r.ID.String(), Field: pathName(path, true), Start: f.Start, End: f.End}
			a.known[id] = append(a.known[id], finding)
			a.report.Findings = append(a.report.Findings, finding)
			a.report.Types[f.Type]++
		}
	}
	for _, finding := range a.known[id] {
		finding.Occurrences++
	}
}

// pathName writes a path as jq would, with a star for a key that the client
// made up, since that is its text too.
func pathName(path []string, indexes bool) string {
	name := path[0]
	for _, step := range path[1:] {
		index := len(step) > 2 && len(step) < 9 && step[0] == '[' && strings.Trim(step, "[0123456789]") == ""
		switch {
		case index && indexes:
			name += step
		case index:
			name += "[]"
		case api.IsField(step):
			name += "." + step
		default:
			name += ".*"
		}
	}
	return name
}

// Report returns what the records so far have shown.
func (a *Auditor) Report() *Report {
	report := a.report
	report.Fields = append([]*Field{}, slices.SortedFunc(maps.Values(a.fields), func(a, b *Field) int {
		return cmp.Or(b.Bytes-a.Bytes, strings.Compare(a.Field, b.Field))
	})...)
	report.Measurements = a.measured.list()
	report.Reveals, report.CannotDetect = map[string][]string{}, cannotDetect
	for mode := range report.Modes {
		report.Reveals[mode] = reveals[mode]
	}
	return &report
}
