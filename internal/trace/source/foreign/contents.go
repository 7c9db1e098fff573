package foreign

import (
	"fmt"
	"strings"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/trace"
)

// aspects are what a record can tell, in the words for their lack.
var aspects = [...]struct {
	name string
	in   func(*format.Record) bool
}{
	{"arrival times", func(r *format.Record) bool { return r.Clock != trace.ClockNone }},
	{"prompt token counts", func(r *format.Record) bool { return r.PromptTokens != nil }},
	{"reply token counts", func(r *format.Record) bool { return r.OutputTokens != nil }},
	{"what prompts share", func(r *format.Record) bool { return len(r.Body) > 0 || r.Prefix != nil }},
	{"cache hits", func(r *format.Record) bool { return r.CachedTokens != nil }},
	{"TTFT", func(r *format.Record) bool { return r.TTFTMillis != nil }},
	{"total times", func(r *format.Record) bool { return r.E2EMillis != nil }},
}

// Contents is what the records of one format turned out to hold. The zero value has none.
type Contents struct {
	Format, First string // and the name of its first file
	Files         int
	has           [len(aspects)]bool
	from, to      int64 // the dated arrivals; to is zero without any
}

// Add takes a finished record into account.
func (c *Contents) Add(r *format.Record) {
	if r.Clock == trace.ClockUTC {
		c.cover(r.Arrival, r.Arrival)
	}
	for i, aspect := range aspects {
		c.has[i] = c.has[i] || aspect.in(r)
	}
}

// Join takes in another file's.
func (c *Contents) Join(other *Contents) {
	c.Files++
	if other.to > 0 {
		c.cover(other.from, other.to)
	}
	for i, has := range other.has {
		c.has[i] = c.has[i] || has
	}
}

func (c *Contents) cover(from, to int64) {
	if c.to == 0 || from < c.from {
		c.from = from
	}
	c.to = max(c.to, to)
}

// Overlaps reports whether two logs cover some of the same time.
func (c *Contents) Overlaps(other *Contents) bool {
	return c.to > 0 && other.to > 0 && c.from <= other.to && other.from <= c.to
}

// String says what the files were taken for, and what they cannot tell.
func (c *Contents) String() string {
	files := c.First
	if c.Files > 1 {
		files += " and " + words.Some(c.Files-1, "other file")
	}
	var lacks []string
	for i, aspect := range aspects {
		if !c.has[i] {
			lacks = append(lacks, aspect.name)
		}
	}
	if len(lacks) == 0 {
		return fmt.Sprintf("read %s as %s", files, c.Format)
	}
	list := words.List(lacks)
	if i := strings.LastIndex(list, " and "); i >= 0 {
		list = list[:i] + " or " + list[i+len(" and "):]
	}
	return fmt.Sprintf("read %s as %s, which does not tell %s", files, c.Format, list)
}
