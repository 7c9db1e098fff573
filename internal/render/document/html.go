package document

import (
	_ "embed"
	"html/template"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/render/chart"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	styleSheet string
)

const (
	wideTable = 8  // with more columns a table gets smaller type
	longCell  = 24 // with more characters a cell wraps, so that a name cannot push the figures out of sight
)

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(styleSheet) },
		"text":     Plain,
		"indented": func(cell string) bool { return strings.HasPrefix(cell, "  ") },
		"wide":     func(table [][]string) bool { return len(table[0]) > wideTable },
		"long":     func(cell string) bool { return utf8.RuneCountInString(cell) > longCell },
		"svg": func(c chart.Chart) (template.HTML, error) {
			svg, err := c.SVG()
			return template.HTML(svg), err
		},
	}).Parse(pageSource))
})

// HTML writes the document as one page that needs no other file and runs no script.
func (d *Document) HTML(w io.Writer) error { return page().Execute(w, d) }
