package foreign

import (
	"fmt"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// unwrap opens the pages that an HTTP API, such as LiteLLM's, returns.
func unwrap(r *row, visit func(*row) error) error {
	if !r.get("data").IsArray() || recognise(r) != nil {
		return visit(r)
	}
	r.file.im.pages.add(r)
	item := 0
	for value := range jsonscan.Elements(r.get("data")) {
		item++
		if err := visit(objectRow(r.file, place{r.line, item}, value)); err != nil {
			return err
		}
	}
	return nil
}

// pages counts those that were read, and the most that any says there are.
type pages struct{ read, total int64 }

func (p *pages) add(r *row) {
	p.read++
	p.total = max(p.total, r.peek("meta").Get("totalPages").Int(), r.peek("total_pages").Int())
}

func (p pages) notes() []string {
	if p.read >= p.total {
		return nil
	}
	return []string{fmt.Sprintf("the export has %d pages and the files hold %d, so part of the load is missing", p.total, p.read)}
}
