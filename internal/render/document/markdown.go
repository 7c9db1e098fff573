package document

import (
	"fmt"
	"io"
	"regexp"
	"strings"
)

var (
	markup = strings.NewReplacer(
		"&", "&amp;", "<", "&lt;", ">", "&gt;", `\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`,
		"|", `\|`, "#", `\#`, "~", `\~`, "$", `\$`, "@", "&#64;", "://", `\://`, "www.", `www\.`,
	)
	listMarker = regexp.MustCompile(`^(\d*)([-+=.)]+(?: |$))`)
	backticks  = regexp.MustCompile("`+")
)

func escape(text string) string { return markup.Replace(strings.TrimSpace(Plain(text))) }

// escapeLine is for text that begins a line, where more characters mean something.
func escapeLine(text string) string { return listMarker.ReplaceAllString(escape(text), `$1\$2`) }

// Markdown writes the document for a pull request or a wiki.
func (d *Document) Markdown(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "# %s\n\n**%s**\n", escape(d.Title), escape(d.Verdict))
	Block{List: d.Reasons}.markdown(&b)
	Block{Facts: d.Figures}.markdown(&b)
	for _, s := range d.Sections {
		fmt.Fprintf(&b, "\n## %s\n", escape(s.Title))
		for _, block := range s.Blocks {
			if len(block.Charts) == 0 {
				block.markdown(&b)
			}
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (block Block) markdown(b *strings.Builder) {
	if block.Heading != "" {
		fmt.Fprintf(b, "\n### %s\n", escape(block.Heading))
	}
	if len(block.Facts) > 0 {
		b.WriteString("\n")
	}
	for _, f := range block.Facts {
		fmt.Fprintf(b, "- **%s:** %s\n", escape(f.Label), escape(f.Value))
	}
	for i, row := range block.Table {
		if i == 0 {
			b.WriteString("\n")
		}
		for j, cell := range row {
			if j == 0 && strings.HasPrefix(cell, "  ") {
				b.WriteString("| &emsp;" + escape(cell) + " ")
			} else {
				b.WriteString("| " + escape(cell) + " ")
			}
		}
		if b.WriteString("|\n"); i == 0 {
			b.WriteString("|---" + strings.Repeat("|--:", len(row)-1) + "|\n")
		}
	}
	if len(block.List) > 0 {
		b.WriteString("\n")
	}
	for _, item := range block.List {
		fmt.Fprintf(b, "- %s\n", escapeLine(item))
	}
	if block.Code != "" {
		fence := "```"
		for _, run := range backticks.FindAllString(block.Code, -1) {
			fence = max(fence, run+"`")
		}
		fmt.Fprintf(b, "\n%s\n%s\n%s\n", fence, Plain(block.Code), fence)
	}
	if block.Note != "" {
		fmt.Fprintf(b, "\n%s\n", escapeLine(block.Note))
	}
}
