package sweep

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/chart"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/replay/result"
)

func names(entries []*Entry) string {
	const most = 4
	var list []string
	for _, e := range entries[:min(len(entries), most)] {
		list = append(list, e.name)
	}
	if len(entries) > most {
		list = append(list, strconv.Itoa(len(entries)-most)+" more")
	}
	return words.List(list)
}

func (r *Result) ranked() []*Entry {
	return slices.DeleteFunc(slices.Clone(r.Ranking), func(e *Entry) bool { return e.Rank == nil })
}

func (r *Result) verdict() string {
	best, ranked := r.Best(), r.ranked()
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	if r.Interrupted {
		say("The sweep ended early; --resume goes on with it.")
	}
	if len(best) > 0 && !slices.ContainsFunc(ranked, (*Entry).met) {
		say("No setting meets the objectives.")
	} else if len(best) > 0 && !best[0].met() && slices.ContainsFunc(ranked, func(e *Entry) bool { return e.met() && e.turnsAway(best[0]) }) {
		say("No setting meets the objectives without skipping or clipping more requests.")
	}
	switch {
	case len(best) == 0:
		say("No setting was measured.")
	case len(ranked) == 1:
		say("Only %s was measured, with %s.", best[0].name, r.scoreOf(best[0]))
	case len(best) > 1:
		say("A tie: the runs cannot tell %s apart. The first has %s, and the last %s.", names(best), r.scoreOf(best[0]), r.scoreOf(best[len(best)-1]))
	default:
		say("The best is %s, with %s. %s", best[0].name, r.scoreOf(best[0]), r.behind(best[0], ranked[1]))
		if price := r.tradeOff(best[0], ranked[1]); price != "" && ranked[1].BehindBy != BySkips {
			say("%s", price)
		}
	}
	if failed := slices.DeleteFunc(slices.Clone(r.Ranking), func(e *Entry) bool { return e.Status != NotStarted && e.Status != Failed }); len(failed) > 0 {
		say("The server failed with %s.", names(failed))
	}
	if r.Simulated {
		say("The figures are simulated.")
	}
	return strings.Join(sentences, " ")
}

func (r *Result) scoreOf(e *Entry) string {
	switch {
	case r.By != nil && e.Capacity == nil:
		return "no load that passed"
	case r.By != nil:
		return "a capacity of " + capacity.Describe(*r.By, *e.Capacity)
	case len(r.Objectives) == 0:
		return words.Number(e.Goodput) + " requests/s"
	}
	return "a goodput of " + words.Number(e.Goodput) + " requests/s"
}

func (r *Result) behind(best, next *Entry) string {
	switch next.BehindBy {
	case BySkips:
		return fmt.Sprintf("The next, %s, skipped or clipped %s of the requests as too long for it.", next.name, words.Percent(new(next.tooLong())))
	case ByObjectives:
		if !best.met() {
			return fmt.Sprintf("The next, %s, misses them by more.", next.name)
		}
		return fmt.Sprintf("The next, %s, misses the objectives.", next.name)
	case ByCost:
		return fmt.Sprintf("The next, %s, does as well, and costs %s an hour against %s.", next.name, words.Number(next.CostPerHour), words.Number(best.CostPerHour))
	case ByLatency:
		return fmt.Sprintf("The next, %s, takes %s for a request on average, against %s.", next.name, words.Millis(next.E2E.Mean), words.Millis(best.E2E.Mean))
	}
	return fmt.Sprintf("The next, %s, has %s.", next.name, r.scoreOf(next))
}

// tradeOff names the latencies in which the best is clearly worse than the next. Searches end at different loads.
func (r *Result) tradeOff(best, next *Entry) string {
	var worse []string
	for _, m := range metric.Main() {
		own, other := m.Judged().In(&best.middle.record.Summary).P95, m.Judged().In(&next.middle.record.Summary).P95
		if r.By == nil && own != nil && other != nil && !m.HigherIsBetter && *own > latencyLuck*latencyLuck**other {
			worse = append(worse, fmt.Sprintf("%s p95 (%s against %s)", m.Noun(), words.Millis(own), words.Millis(other)))
		}
	}
	if len(worse) == 0 {
		return ""
	}
	return "The best is worse than it in " + words.List(worse) + "."
}

func (e *Entry) outcome() string {
	met := 0
	for _, t := range e.trials {
		if t.met {
			met++
		}
	}
	switch {
	case e.Status != Measured:
		return strings.ReplaceAll(e.Status, "_", " ")
	case e.MeetsSLO == nil:
		return ""
	case met == len(e.trials):
		return "meets"
	case met > 0:
		return fmt.Sprintf("meets in %d of %d", met, len(e.trials))
	}
	return "misses"
}

func (r *Result) scoreName() string {
	switch {
	case r.By != nil:
		return "highest pass, " + strings.TrimSpace(strings.TrimPrefix(capacity.Describe(*r.By, 1), "1"))
	case len(r.Objectives) == 0:
		return "requests/s"
	}
	return "goodput/s"
}

func (r *Result) table() document.Block {
	var block document.Block
	p95 := func(m *metric.Metric, of func(*Entry) *result.Distribution) column {
		return column{m.Noun() + " p95", func(e *Entry) string {
			if slices.Contains(of(e).Thin, "p95") {
				block.Note = report.ThinNote
			}
			return report.Marked(words.Millis(of(e).P95), *of(e), "p95")
		}}
	}
	columns := []column{{r.scoreName(), func(e *Entry) string { return words.Number(&e.middle.score.value) }}}
	if r.Repeats > 1 {
		columns = append(columns, column{"over the runs", func(e *Entry) string {
			return words.Number(new(slices.Min(e.Scores))) + " to " + words.Number(new(slices.Max(e.Scores)))
		}})
	}
	columns = append(columns, p95(metric.TTFT, func(e *Entry) *result.Distribution { return e.TTFT }),
		p95(metric.TPOT, func(e *Entry) *result.Distribution { return e.TPOT }), p95(metric.E2E, func(e *Entry) *result.Distribution { return e.E2E }))
	if slices.ContainsFunc(r.Ranking, func(e *Entry) bool { return e.Failed != nil && *e.Failed > 0 }) {
		columns = append(columns, column{"failed", func(e *Entry) string { return words.Total(e.Failed) }})
	}
	if slices.ContainsFunc(r.Ranking, func(e *Entry) bool { return e.CostPerHour != nil }) {
		columns = append(columns, column{"cost of 1M tokens", func(e *Entry) string { return words.Number(e.CostPerMillionTokens) }})
	}
	block.Table = r.rows(columns)
	return block
}

type column struct {
	title string
	cell  func(*Entry) string
}

func (r *Result) rows(columns []column) [][]string {
	rows := [][]string{{"Setting", "rank"}}
	for _, c := range columns {
		rows[0] = append(rows[0], c.title)
	}
	rows[0] = append(rows[0], "")
	for _, e := range r.Ranking {
		row := []string{e.name, words.Total(e.Rank)}
		if e.Tie {
			row[1] += " (tie)"
		}
		for _, c := range columns {
			cell := "-"
			if e.middle != nil {
				cell = c.cell(e)
			}
			row = append(row, cell)
		}
		rows = append(rows, append(row, e.outcome()))
	}
	return rows
}

func (r *Result) memory() document.Block {
	var layers []report.Layers
	for _, e := range r.Ranking {
		layers = append(layers, report.Layers{Name: e.name, Memory: e.Memory, PeakMiB: e.PeakGPUMemory})
	}
	return report.Memory(layers...)
}

func (r *Result) failures() (blocks []document.Block) {
	for _, e := range r.Ranking {
		if e.Error == nil || e.Status == Invalid {
			continue
		}
		block := document.Block{Heading: e.name + ": " + *e.Error}
		for _, line := range e.LogTail {
			block.List = append(block.List, "  "+line)
		}
		blocks = append(blocks, block)
	}
	return blocks
}

// cautions are what the ranking cannot know.
func (r *Result) cautions() []string {
	if r.Repeats == 1 && len(r.ranked()) > 1 {
		return append(slices.Clone(r.Warnings), "each setting ran once, so only large differences count; --repeat 3 tells smaller ones apart")
	}
	return r.Warnings
}

// comparison is the command that sets the best runs side by side, or empty.
func (r *Result) comparison() string {
	const most = 4
	ranked, command := r.ranked(), []string{"tokentape", "compare"}
	if r.By != nil || len(ranked) < 2 {
		return ""
	}
	for _, e := range ranked[:min(len(ranked), most)] {
		command = append(command, *e.Run)
	}
	return shellquote.Join(command...)
}

// Text writes a result for a terminal.
func Text(w io.Writer, r *Result) error {
	closing := document.Block{List: []string{"Results are in " + r.Dir}}
	if command := r.comparison(); command != "" {
		closing.List = append(closing.List, "In detail: "+command)
	}
	return document.Text(w, slices.Concat([]document.Block{{Note: r.Verdict}, r.table(), r.memory()}, r.failures(),
		[]document.Block{document.Labelled("warning", r.cautions()), closing})...)
}

var colors = []chart.Color{chart.Blue, chart.Orange, chart.Green, chart.Purple, chart.Red, chart.Gold, chart.Teal}

// charts have a dot for each run of the best settings.
func (r *Result) charts() (charts []chart.Chart) {
	ranked := r.ranked()
	for _, m := range metric.Main() {
		c := chart.Chart{Title: m.Title() + " p95", X: strings.Split(r.scoreName(), ",")[0], Y: m.Unit.Symbol}
		for i, e := range ranked[:min(len(ranked), len(colors))] {
			var dots []chart.Point
			for _, t := range e.trials {
				if p95 := m.Judged().In(&t.record.Summary).P95; p95 != nil {
					dots = append(dots, chart.Point{X: t.score.value, Y: *p95})
				}
			}
			c.Add(e.name, colors[i], chart.Dots, dots)
		}
		if len(c.Series) > 0 {
			charts = append(charts, c)
		}
	}
	return charts
}

// Page is a result as a document.
func Page(r *Result) *document.Document {
	best := r.Best()
	d := &document.Document{Title: "tokentape sweep", Tone: document.Good, Verdict: r.Verdict}
	switch {
	case len(best) == 0 || !best[0].met():
		d.Tone = document.Bad
	case len(best) > 1 || r.Interrupted:
		d.Tone = document.Unsure
	}
	for _, caution := range r.cautions() {
		d.Reasons = append(d.Reasons, document.Sentence(caution))
	}
	d.ShortenVerdict()
	var objectives, servers document.Facts
	objectives.Add("Objectives", "%s", strings.Join(r.Objectives, ", "))
	for _, e := range r.Ranking {
		servers.Add(e.name, "%s", strings.Join(append([]string{e.Command}, e.Runs...), "; in "))
	}
	d.Sections = []document.Section{{Title: "Ranking", Blocks: []document.Block{{Facts: objectives}, r.table(), {Charts: r.charts()}, r.memory()}}}
	if failures := r.failures(); len(failures) > 0 {
		d.Sections = append(d.Sections, document.Section{Title: "What did not run", Blocks: failures})
	}
	d.Sections = append(d.Sections, document.Section{Title: "Servers and their runs", Blocks: []document.Block{{Facts: servers}}})
	if len(best) > 0 {
		contract := best[0].middle.record.Contract
		environment := report.Environment(contract, nil)
		environment.Title += " of " + best[0].name
		d.Sections = append(d.Sections, environment, report.Configuration(contract))
	}
	d.Sections = append(d.Sections, document.Section{Title: "Reproduce", Blocks: []document.Block{{Code: r.Command}, {Code: r.comparison()}}})
	return d
}
