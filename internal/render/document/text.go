package document

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// Text writes blocks for a terminal, with a blank line between them. Charts are left out.
func Text(w io.Writer, blocks ...Block) error {
	var parts []string
	for _, block := range blocks {
		var b strings.Builder
		if block.text(&b); b.Len() > 0 && len(block.Charts) == 0 {
			parts = append(parts, b.String())
		}
	}
	_, err := io.WriteString(w, strings.Join(parts, "\n"))
	return err
}

func (block Block) text(b *strings.Builder) {
	line := func(text string) {
		if text != "" {
			b.WriteString(strings.TrimRight(Plain(text), " ") + "\n")
		}
	}
	line(block.Heading)
	width := 12
	for _, f := range block.Facts {
		width = max(width, utf8.RuneCountInString(f.Label))
	}
	for _, f := range block.Facts {
		line(fmt.Sprintf("%-*s  %s", width, f.Label, f.Value))
	}
	for _, row := range align(block.Table) {
		line(row)
	}
	for _, item := range block.List {
		line(item)
	}
	line(block.Code)
	line(block.Note)
}

// align pads a table's first column on the right, and the others on the left.
func align(table [][]string) []string {
	widths := map[int]int{}
	for _, row := range table {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	lines := make([]string, len(table))
	for n, row := range table {
		lines[n] = fmt.Sprintf("%-*s", widths[0], row[0])
		for i, cell := range row[1:] {
			lines[n] += fmt.Sprintf("%*s", widths[i+1]+3, cell)
		}
	}
	return lines
}
