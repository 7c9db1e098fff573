package table

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Results are those of one run, or of several that each took some parts.
type Results struct {
	Machine  string            `json:"machine"`
	Versions map[string]string `json:"versions"`
	Repeats  int               `json:"repeats"`
	Parts    []Part            `json:"parts"`
}

// Part is what one measure gave.
type Part struct {
	Measure string  `json:"measure"`
	Build   string  `json:"build"`   // the start of the binary's hash
	Seconds float64 `json:"seconds"` // that it took
	Busy    bool    `json:"busy"`    // whether the machine was, just before
	Rows    []*Row  `json:"rows"`
}

// Put judges a part, and puts it in the place of an earlier one. A peer that
// was not run this time keeps its earlier figure.
func (r *Results) Put(p Part, order []string) {
	if i := slices.IndexFunc(r.Parts, func(earlier Part) bool { return earlier.Measure == p.Measure }); i >= 0 {
		for _, row := range p.Rows {
			row.inherit(r.Parts[i])
		}
		r.Parts = slices.Delete(r.Parts, i, i+1)
	}
	for _, row := range p.Rows {
		row.Judge()
	}
	r.Parts = append(r.Parts, p)
	slices.SortFunc(r.Parts, func(a, b Part) int {
		return cmp.Compare(slices.Index(order, a.Measure), slices.Index(order, b.Measure))
	})
}

func (r *Row) inherit(earlier Part) {
	for _, old := range earlier.Rows {
		for _, f := range old.Peers {
			if old.Name == r.Name && f.Median != nil && r.Of(f.Program).Missing == NotRun {
				kept := *f
				kept.Earlier, kept.Busy = true, f.Busy || earlier.Busy && !f.Earlier
				*r.Of(f.Program) = kept
			}
		}
	}
}

// Markdown is the table, and below it what a reader must know to trust it.
func (r Results) Markdown() string {
	var rows []*Row
	var versions, builds, busy, earlier []string
	for _, p := range r.Parts {
		rows, builds = append(rows, p.Rows...), append(builds, p.Build)
		for _, row := range p.Rows {
			for _, f := range row.Peers {
				if p.Busy = p.Busy || f.Busy; f.Earlier {
					earlier = append(earlier, f.Program+" in `"+p.Measure+"`")
				}
			}
		}
		if p.Busy {
			busy = append(busy, "`"+p.Measure+"`")
		}
	}
	for _, program := range slices.Sorted(maps.Keys(r.Versions)) {
		versions = append(versions, program+" "+r.Versions[program])
	}
	text := fmt.Sprintf("%s\nMedians of %d, on %s.\nVersions: %s.\n", Markdown(rows), r.Repeats, r.Machine, strings.Join(versions, ", "))
	if n := len(distinct(builds)); n > 1 {
		text += fmt.Sprintf("The rows are of %d builds of tokentape.\n", n)
	}
	if len(earlier) > 0 {
		text += "Measured in an earlier run than tokentape: " + strings.Join(distinct(earlier), ", ") + ".\n"
	}
	if len(busy) > 0 {
		text += "The machine was busy with other work before " + strings.Join(busy, ", ") + ".\n"
	}
	return text
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
