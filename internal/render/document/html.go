package document

import (
	_ "embed"
	"html/template"
	"io"
	"strings"
	"sync"

	"github.com/tokentape/tokentape/internal/render/chart"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	styleSheet string
)

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(styleSheet) },
		"text":     Plain,
		"indented": func(cell string) bool { return strings.HasPrefix(cell, "  ") },
		"svg": func(c chart.Chart) (template.HTML, error) {
			svg, err := c.SVG()
			return template.HTML(svg), err
		},
	}).Parse(pageSource))
})

// HTML writes the document as one page that needs no other file and runs no script.
func (d *Document) HTML(w io.Writer) error { return page().Execute(w, d) }
