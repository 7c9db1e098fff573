package explain

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/render/chart"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// causeLooks are in the order of [Causes.each].
var causeLooks = [...]struct {
	name, meaning string
	color         chart.Color
}{
	{"cached", "served from the cache", chart.Green},
	{"new", "never seen before in the trace", chart.Blue},
	{"changed", "seen before, behind something that changed", chart.Orange},
	{"too short", "shared, but less than a cache block", chart.Gold},
	{"in flight", "still being computed for another request", chart.Teal},
	{"evicted", "no longer in the cache", chart.Red},
	{"other replica", "in another replica's cache", chart.Purple},
	{"unexplained", "the trace cannot show why", chart.Muted},
}

// So much fits on one screen, and on a page.
const (
	screenFindings, screenIncidents = 3, 3
	pageFindings, pageClasses       = 20, 20
)

// Text writes the result for a terminal.
func Text(w io.Writer, r *Result) error {
	var shares []string
	for i, tokens := range r.Causes.each() {
		if *tokens > 0 {
			shares = append(shares, r.share(*tokens)+" "+causeLooks[i].name)
		}
	}
	var facts document.Facts
	facts.Add("Prompt tokens", "%s in %s%s", words.Count(r.PromptTokens), words.Some(r.Requests, "request"), r.caveat())
	facts.Add("Causes", "%s", strings.Join(shares, ", "))
	facts.Add("Uncached, by", "%s", r.classShares())

	blocks := []document.Block{{Facts: facts}}
	for _, b := range append(r.findingBlocks(screenFindings), r.incidentBlocks(screenIncidents)...) {
		for i := range b.List {
			b.List[i] = "   " + b.List[i]
		}
		if b.Code != "" {
			b.Code = "   " + b.Code
		}
		blocks = append(blocks, b)
	}
	return document.Text(w, append(blocks, document.Labelled("warning", r.Warnings))...)
}

func (r *Result) share(tokens int) string { return words.Percent(stats.Ratio(tokens, r.PromptTokens)) }

func (r *Result) uncachedShare(tokens int) string {
	return words.Percent(stats.Ratio(tokens, r.PromptTokens-r.Causes.Cached))
}

func (r *Result) caveat() string {
	switch {
	case r.PromptsEstimated:
		return "; the tokens are estimated, and the hits modelled"
	case r.Basis == Modelled && r.Causes.Unexplained < r.PromptTokens:
		return "; the hits are modelled"
	}
	return ""
}

func (r *Result) classShares() string {
	const most = 4
	var shares []string
	for _, c := range r.Classes[:min(len(r.Classes), most)] {
		shares = append(shares, c.Name+" "+r.uncachedShare(c.uncached()))
	}
	switch more := len(r.Classes) - most; {
	case len(r.Classes) == 1 && r.Classes[0].Name == result.Unnamed:
		return ""
	case more > 0:
		shares = append(shares, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shares, ", ")
}

func (r *Result) title(f Finding) string {
	title := strings.ReplaceAll(f.Kind, "_", " ")
	if f.Class != nil {
		title += " in " + *f.Class
	}
	return fmt.Sprintf("%s: %s, %s of the uncached, in %s", title, words.Some(f.TokensLost, "token"), r.uncachedShare(f.TokensLost), words.Some(f.Requests, "request"))
}

func more(all, shown int, noun string) []document.Block {
	if all <= shown {
		return nil
	}
	return []document.Block{{Note: fmt.Sprintf("--json has all %s.", words.Some(all, noun))}}
}

func (r *Result) findingBlocks(most int) (blocks []document.Block) {
	if len(r.Findings) == 0 {
		return []document.Block{{Note: "No finding: the trace shows no hits that a client or the deployment loses."}}
	}
	for i, f := range r.Findings[:min(len(r.Findings), most)] {
		blocks = append(blocks, document.Block{Heading: fmt.Sprintf("%d. %s", i+1, document.Sentence(r.title(f))), List: []string{f.Advice}})
	}
	return append(blocks, more(len(r.Findings), most, "finding")...)
}

func (r *Result) incidentBlocks(most int) (blocks []document.Block) {
	switch {
	case !r.IncidentsSought:
		return []document.Block{{Note: fmt.Sprintf("Incidents were not sought: that takes %d requests with times and latencies.", leastRequestsSought)}}
	case len(r.Incidents) == 0:
		return []document.Block{{Note: "No incident: no period was much slower than the rest."}}
	}
	for _, in := range r.Incidents[:min(len(r.Incidents), most)] {
		blocks = append(blocks, document.Block{
			Heading: fmt.Sprintf("Incident from %s: %s.", in.when(), in.how()), List: []string{document.Sentence(in.Summary)}, Code: in.Command,
		})
	}
	return append(blocks, more(len(r.Incidents), most, "incident")...)
}

// Page is the result with charts. The indexes are [Options.Requests].
func Page(r *Result, w *workload.Workload, indexes []int) *document.Document {
	d := &document.Document{Title: "tokentape explain", Tone: document.Good}
	d.Verdict = fmt.Sprintf("%s of the prompt tokens were cached%s.", r.share(r.Causes.Cached), r.caveat())
	if r.Basis == Modelled && r.Causes.Unexplained == r.PromptTokens {
		d.Verdict = "The trace cannot tell what was cached."
	}
	if len(r.Findings) > 0 {
		d.Reasons = append(d.Reasons, document.Sentence("the largest loss is "+r.title(r.Findings[0])))
	}
	if len(r.Incidents) > 0 {
		d.Reasons = append(d.Reasons, document.Sentence("the worst incident ran from "+r.Incidents[0].when()+": "+r.Incidents[0].Summary))
	}
	for _, warning := range r.Warnings {
		d.Reasons = append(d.Reasons, document.Sentence(warning))
	}
	if len(d.Reasons) > 0 {
		d.Tone = document.Unsure
	}
	lost := 0
	for _, f := range r.Findings {
		lost += f.TokensLost
	}
	d.Figures = []document.Fact{
		{Label: "Prompt tokens", Value: words.Count(r.PromptTokens)}, {Label: "Uncached", Value: words.Count(r.PromptTokens - r.Causes.Cached)},
		{Label: "Of those, to be saved", Value: r.uncachedShare(lost)},
	}
	d.Sections = []document.Section{
		{Title: "Where the tokens went", Blocks: []document.Block{{Bars: r.bars()}, r.causesTable()}},
		{Title: "Findings", Blocks: r.findingBlocks(pageFindings)},
		{Title: "Incidents", Blocks: append(r.incidentBlocks(maxIncidents), r.timeline(w, indexes))},
	}
	return d
}

func (r *Result) bars() (bars []document.Bar) {
	classes, longest := r.Classes[:min(len(r.Classes), pageClasses)], 1
	for _, c := range classes {
		longest = max(longest, c.PromptTokens)
	}
	for _, c := range classes {
		bar := document.Bar{Label: c.Name, Value: words.Count(c.PromptTokens)}
		for i, tokens := range c.Causes.each() {
			bar.Parts = append(bar.Parts, document.Part{
				Name: causeLooks[i].name, Color: causeLooks[i].color, Percent: 100 * float64(*tokens) / float64(longest), Value: words.Some(*tokens, "token"),
			})
		}
		bars = append(bars, bar)
	}
	return bars
}

func (r *Result) causesTable() document.Block {
	header, meanings := []string{"Class"}, []string{}
	for _, look := range causeLooks {
		header, meanings = append(header, look.name), append(meanings, document.Sentence(look.name+": "+look.meaning))
	}
	rows := [][]string{header}
	for _, c := range append(slices.Clone(r.Classes[:min(len(r.Classes), pageClasses)]), Class{Name: "All", Causes: r.Causes}) {
		row := []string{c.Name}
		for _, tokens := range c.Causes.each() {
			row = append(row, words.Count(*tokens))
		}
		rows = append(rows, row)
	}
	return document.Block{Table: rows, Note: strings.Join(meanings, " ")}
}

func (r *Result) timeline(w *workload.Workload, indexes []int) document.Block {
	if w.Len() == 0 {
		return document.Block{}
	}
	block := document.Block{Charts: report.ArrivalCharts(w, indexes)}
	for i := range block.Charts {
		c := &block.Charts[i]
		for _, in := range r.Incidents {
			start := c.Clock.Offset.Seconds()
			band := chart.Band{From: max(0, in.FromSeconds-start), To: min(c.MaxX, in.ToSeconds-start)}
			c.Bands, block.Note = append(c.Bands, band), "Incidents are shaded."
		}
	}
	return block
}
