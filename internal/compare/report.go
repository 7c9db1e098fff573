package compare

import (
	"fmt"
	"io"
	"slices"

	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
)

// Text writes the result for a terminal.
func Text(w io.Writer, s *Set) error {
	d := s.document(nil)
	blocks := []document.Block{{Note: d.Verdict}, {List: d.Reasons}}
	for _, section := range d.Sections {
		blocks = append(blocks, section.Blocks...)
	}
	return document.Text(w, withoutEmpty(blocks)...)
}

// Markdown writes the result for a pull request.
func Markdown(w io.Writer, s *Set) error { return s.document(nil).Markdown(w) }

// HTML writes the result as a page with charts, for which it reads the sides' rows.
func HTML(w io.Writer, s *Set) error {
	charts := s.chartSections()
	for _, side := range s.sides {
		if err := side.Rows.Err(); err != nil {
			return err
		}
	}
	d := s.document(charts)
	if r := s.Result; r != nil {
		// A page's verdict is in large type, and its charts name the sides by their roles.
		d.Verdict, d.Reasons = r.lead(), append(r.details(), "The base is "+r.Base.Name+", and the new side is "+r.New.Name+".")
	}
	return d.HTML(w)
}

func (s *Set) document(charts []document.Section) *document.Document {
	d := &document.Document{Title: "tokentape compare", Tone: s.tone(), Verdict: s.Headline}
	if len(charts) > 0 {
		d.ShortenVerdict()
	}
	add := func(title string, blocks ...document.Block) {
		if blocks = withoutEmpty(blocks); len(blocks) > 0 {
			d.Sections = append(d.Sections, document.Section{Title: title, Blocks: blocks})
		}
	}
	var replies, gates, differences []document.Block
	names := s.names()
	for i, r := range s.Comparisons {
		// Only several sides need telling apart.
		headed := func(format string, blocks ...document.Block) []document.Block {
			if blocks = withoutEmpty(blocks); s.Result == nil && len(blocks) > 0 {
				blocks[0].Heading = fmt.Sprintf(format, names[i+1])
			}
			return blocks
		}
		if s.Result == nil {
			d.Reasons = append(d.Reasons, names[i+1]+": "+r.Headline)
		}
		replies = append(replies, headed("Replies of %s", r.Replies.blocks()...)...)
		gates = append(gates, headed("Gates of %s", r.gatesBlock())...)
		differences = append(differences, headed("What differs in %s", r.differencesBlock())...)
	}
	add("Gates", gates...)
	add("Totals", s.totalsBlock())
	if s.otherTraffic() {
		add("Traffic", s.trafficBlock())
	}
	d.Sections = append(d.Sections, charts...)
	add("Changes", append([]document.Block{s.changesBlock()}, replies...)...)
	add("Compared", slices.Concat([]document.Block{s.sidesBlock()}, differences, []document.Block{document.Labelled("note", s.notes())})...)
	return d
}

func withoutEmpty(blocks []document.Block) []document.Block {
	return slices.DeleteFunc(blocks, func(b document.Block) bool {
		return len(b.Facts)+len(b.Table)+len(b.List)+len(b.Charts)+len(b.Note) == 0
	})
}

func (s *Set) tone() document.Tone {
	switch {
	case s.Verdict == Fail:
		return document.Bad
	case s.Verdict == Inconclusive:
		return document.Unsure
	case s.Comparisons[0].Gated:
		return document.Good
	}
	return document.Neutral
}

func (s *Set) sidesBlock() document.Block {
	var facts document.Facts
	for i, v := range s.overviews() {
		role, what := "Base", words.Some(v.Repeats, "run")
		if s.sides[i].recorded {
			what = "a captured trace"
		}
		if i > 0 {
			role = "New"
			if r := s.Comparisons[i-1]; r.Paired {
				what += ", " + words.Some(r.Pairs, "request") + " completed on both sides"
			} else {
				what += ", unpaired"
			}
		}
		facts.Add(role, "%s, %s", v.Name, what)
	}
	if slices.ContainsFunc(s.sides, func(side *Side) bool { return !side.recorded }) {
		facts.Add("Faithful", "%s", s.Fidelity.Summary())
	}
	return document.Block{Facts: facts}
}

// gatesBlock is empty without a gate of the user's: the headline then tells of any lost requests.
func (r *Result) gatesBlock() document.Block {
	var facts document.Facts
	for _, g := range r.Gates {
		if r.Gated {
			facts.Add(g.Gate, "%s: %s", g.Verdict, g.Reason)
		}
	}
	return document.Block{Facts: facts}
}

func (r *Result) differencesBlock() document.Block {
	var facts document.Facts
	for _, d := range r.Differences {
		status := "NOT DECLARED; see --expect-change"
		switch {
		case d.Expected:
			status = "expected"
		case d.Name == Invalid:
			status = "run it again"
		}
		facts.Add(d.Name, "%s -> %s (%s)", d.Base, d.New, status)
	}
	return document.Block{Facts: facts}
}

// notes gives once what holds for every comparison, and the rest with their side's name.
func (s *Set) notes() (notes []string) {
	names := s.names()
	for i, r := range s.Comparisons {
		for _, note := range r.Notes {
			if slices.ContainsFunc(s.Comparisons, func(other *Result) bool { return !slices.Contains(other.Notes, note) }) {
				notes = append(notes, "for "+names[i+1]+", "+note)
			} else if i == 0 {
				notes = append(notes, note)
			}
		}
	}
	if !s.Comparisons[0].Gated {
		notes = append(notes, "no gate was set, so no latency decides the exit code; "+howToGate)
	}
	return notes
}
