package report

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// page is a terminal's worth of labelled lines and tables.
type page struct{ strings.Builder }

func (p *page) linef(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// fact writes a labelled line, unless there is nothing to say.
func (p *page) fact(label, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); text != "" {
		p.linef("%-14s%s", label, text)
	}
}

// table aligns its first column left and the rest right, after a blank line.
func (p *page) table(rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	p.linef("")
	for _, row := range rows {
		fmt.Fprintf(p, "%-*s", widths[0], row[0])
		for i, cell := range row[1:] {
			fmt.Fprintf(p, "%*s", widths[i+1]+3, cell)
		}
		p.linef("")
	}
}

func (p *page) notes(label string, notes []string) {
	if len(notes) > 0 {
		p.linef("")
	}
	for _, note := range notes {
		p.linef("%s: %s", label, plain(note))
	}
}

func (p *page) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}
