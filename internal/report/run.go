package report

import (
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

// The reports of a run or capacity directory.
const (
	HTMLFile     = "report.html"
	MarkdownFile = "report.md"
)

// Save writes a document to a directory in both forms.
func Save(dir *storage.Folder, d *document.Document) error {
	if err := rundir.WriteFile(dir, HTMLFile, d.HTML); err != nil {
		return err
	}
	return rundir.WriteFile(dir, MarkdownFile, d.Markdown)
}

const definitions = "TTFT runs from the send to the first event with text, reasoning or a tool call; a role event is not one. " +
	"TPOT is the time from that event to the last, over the tokens streamed in between. ITL is the gap between events, which can hold several tokens. " +
	"Only completed requests count, and objectives add the send lag."

// SaveRun writes a run's report to a directory.
func SaveRun(dir *storage.Folder, r *result.Record, rows *rowtable.Table) error {
	d, err := Run(r, rows)
	if err != nil {
		return err
	}
	return Save(dir, d)
}

// Run is a run's report.
func Run(r *result.Record, rows *rowtable.Table) (*document.Document, error) {
	s := &r.Summary
	d := &document.Document{Title: "tokentape replay: " + evaluate.DescribeLoad(r.Contract.Load, r.Contract.Workload), Tone: document.Good, Verdict: verdict(r)}
	if !r.Passed() {
		d.Tone = document.Bad
	} else if len(r.Fidelity.UnfaithfulReasons) > 0 {
		d.Tone = document.Unsure
	}
	d.Reasons = sentences(slices.Concat(r.InvalidReasons, missed(r.Objectives)))
	if n := len(r.Warnings); n > 0 {
		d.Reasons = append(d.Reasons, "See the conclusions for "+words.Some(n, "warning")+".")
	}
	d.Figures = headline(r)

	results := slices.Concat([]document.Block{
		{Facts: totals(s)}, objectivesBlock(r.Objectives), latencyBlock(s, everything), {Note: definitions},
		Groups("Class", s.ByClass), Groups("Source", s.BySource), spreadBlock(r), scoresBlock(r.Scores),
		{Heading: "Over time", Charts: timeCharts(r, rows)},
		{Heading: "By cache marker", Charts: cacheCharts(s, rows)},
	}, slowestBlocks(s, rows), []document.Block{
		{Heading: "Server", Facts: serverFacts(r, everything)}, memoryOf(r),
		{Heading: "Recorded against replayed", Facts: fidelityFacts(r, everything)},
		{Charts: fidelityCharts(rows)},
	})
	d.Sections = []document.Section{
		{Title: "Conclusions", Blocks: []document.Block{{List: sentences(conclusions(r))}}},
		{Title: "Results", Blocks: slices.DeleteFunc(results, func(b document.Block) bool {
			return b.Heading != "" && len(b.Charts)+len(b.Facts)+len(b.Table) == 0
		})},
		Environment(r.Contract, r.Server.Notes),
		Configuration(r.Contract),
		Reproduce(r.Contract),
	}
	return d, rows.Err()
}

func sentences(lines []string) []string {
	out := make([]string, len(lines))
	for i, line := range lines {
		out[i] = document.Sentence(line)
	}
	return out
}

func missed(o *result.Objectives) (lines []string) {
	if o == nil {
		return nil
	}
	for _, v := range o.Each {
		if !v.Met {
			lines = append(lines, fmt.Sprintf("it missed %s, with %s", v.Objective, objectiveValue(v)))
		}
	}
	return lines
}

func headline(r *result.Record) (figures document.Facts) {
	s := &r.Summary
	figures.Add("Completed", "%s of %s", words.Count(s.Completed), words.Count(s.Scheduled))
	if s.TTFT.Count == 0 {
		figures.Add(metric.E2E.Title()+" p95", "%s", Marked(words.Millis(s.E2E.P95), s.E2E, "p95"))
	}
	for _, marker := range markers {
		if d := s.ByCache[marker].TTFT; d.Count > 0 {
			figures.Add(metric.TTFT.Title()+" p50, "+markerName(s, marker), "%s", Marked(words.Millis(d.P50), d, "p50"))
		}
	}
	if s.TPOT.Count > 0 {
		figures.Add(metric.TPOT.Title()+" p50", "%s", Marked(words.Millis(s.TPOT.P50), s.TPOT, "p50"))
	}
	figures.Add("Output tokens/s", "%s", words.Number(s.OutputThroughput))
	return figures
}

func conclusions(r *result.Record) []string {
	s := &r.Summary
	var lines []string // the verdict and its reasons stand just above
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	add("%s of %s completed in %s, at %s requests/s",
		words.Count(s.Completed), words.Some(s.Scheduled, "request"), words.Seconds(s.Duration), words.Number(s.RequestThroughput))
	if cold, warm := s.ByCache[trace.Cold].TTFT, s.ByCache[trace.Warm].TTFT; cold.Count > 0 && warm.Count > 0 {
		add("median TTFT is %s for the %s cold requests and %s for the %s warm ones, so the overall figure depends on their mix",
			words.Millis(cold.P50), words.Count(cold.Count), words.Millis(warm.P50), words.Count(warm.Count))
	}
	if a := r.Attribution; a != nil && a.Outside != nil {
		intake := ""
		if a.Intake != nil {
			intake = words.Millis(a.Intake) + " in tokenizing and waiting for its step, "
		}
		add("of the mean TTFT of %s, %s is spent outside the engine, %s%s in its queue and %s in prefill",
			words.Millis(a.TTFT), words.Millis(a.Outside), intake, words.Millis(a.Queue), words.Millis(a.Prefill))
	}
	lines = append(lines, r.Warnings...)
	if len(r.Spread) == 0 {
		add("every figure rests on one run; --repeat 3 shows how much runs differ")
	}
	if r.Contract.Deployment.Simulated {
		add("the server was the simulator, which says nothing about real hardware")
	}
	return lines
}
