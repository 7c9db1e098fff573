package report

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/render/chart"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

// Profile writes what a trace holds, for a terminal.
func Profile(w io.Writer, t *inspect.Profile) error {
	return document.Text(w, document.Block{Facts: profileFacts(t)}, lengthsBlock(t), peaksBlock(t), groupsBlock(t, "%s %3.0f%%"), document.Labelled("warning", t.Warnings))
}

// Trace is the same as a page, with charts.
func Trace(t *inspect.Profile, loaded *workload.Workload, indexes []int) *document.Document {
	d := &document.Document{
		Title: "tokentape inspect", Tone: document.Neutral, Reasons: sentences(t.Warnings),
		Verdict: words.Some(t.Requests, "request") + " in " + words.Some(t.Sessions, "session"),
		Figures: []document.Fact{
			{Label: "Requests/s", Value: words.Number(t.RequestRate)},
			{Label: "Prompt tokens, p50", Value: words.Number(t.Prompt.P50)},
			{Label: "Output tokens, p50", Value: words.Number(t.Output.P50)},
			{Label: "Prefix reuse", Value: words.Percent(t.PrefixReuse)},
		},
	}
	if len(t.Warnings) > 0 {
		d.Tone = document.Unsure
	}
	d.Sections = []document.Section{{Title: "Contents", Blocks: []document.Block{{Facts: profileFacts(t)}, groupsBlock(t, "%s (%.0f%%)")}}}
	if t.Duration != nil && *t.Duration > 0 {
		d.Verdict += " over " + words.Seconds(*t.Duration)
		d.Sections = append(d.Sections, document.Section{Title: "Over time", Blocks: []document.Block{
			{Charts: ArrivalCharts(loaded, indexes)}, peaksBlock(t),
		}})
	}
	d.Sections = append(d.Sections, document.Section{Title: "Lengths and latency", Blocks: []document.Block{
		lengthsBlock(t), {Charts: lengthCharts(loaded.ScanSome(indexes))},
	}})
	return d
}

func profileFacts(t *inspect.Profile) (facts document.Facts) {
	span := "no arrival times"
	if t.Duration != nil {
		span = words.Seconds(*t.Duration)
		if t.Start != nil {
			span += " from " + t.Start.Format(time.DateTime) + " UTC"
		}
		if t.Paused > 0 {
			span += ", " + words.Seconds(t.Paused) + " of it paused"
		}
		if t.RequestRate != nil {
			span += ", " + words.Number(t.RequestRate) + " requests/s"
		}
		if t.PeakOpen != nil {
			span += ", at most " + words.Total(t.PeakOpen) + " open"
		}
	}
	tokens := fmt.Sprintf("%s in prompts, %s in replies", words.Total(t.PromptTokens), words.Total(t.OutputTokens))
	if t.WithoutUsage > 0 {
		tokens += "; " + words.Some(t.WithoutUsage, "request") + " without counts"
	}
	reuse := "unknown"
	if t.PrefixReuse != nil {
		reuse = words.Percent(t.PrefixReuse) + " of prompt tokens repeat an earlier prompt"
	}
	if t.CachedShare != nil {
		reuse += "; the server had " + words.Percent(t.CachedShare) + " cached"
		if t.Cache[result.UnknownCache] > 0 {
			reuse += ", in the requests where it told"
		}
	}
	facts.Add("Requests", "%s in %s, %s dropped", words.Count(t.Requests), words.Some(t.Sessions, "session"), words.Count(t.Dropped))
	facts.Add("Time", "%s", span)
	facts.Add("Tokens", "%s", tokens)
	facts.Add("Prefix reuse", "%s", reuse)
	for _, kind := range []struct {
		label  string
		counts map[string]int
	}{
		{"Cache", t.Cache}, {"Outcomes", t.Outcomes}, {"Cannot replay", t.Skips}, {"Mode", t.Modes},
		{"APIs", t.APIs}, {"Models", t.Models}, {"Classes", t.Classes}, {"Sources", t.Sources},
	} {
		facts.Add(kind.label, "%s", words.Tally(kind.counts))
	}
	return facts
}

func lengthsBlock(t *inspect.Profile) document.Block {
	var table distributions
	table.add("Prompt tokens", result.Distribution(t.Prompt))
	table.add("Output tokens", result.Distribution(t.Output))
	table.add("Requests a session", result.Distribution(t.Turns))
	if t.E2E.Count > 0 {
		table.add("TTFT, ms", result.Distribution(t.TTFT))
		table.add("End to end, ms", result.Distribution(t.E2E))
	}
	return table.block()
}

func peaksBlock(t *inspect.Profile) document.Block {
	if len(t.Peaks) == 0 {
		return document.Block{}
	}
	rows := [][]string{{"Busiest window", "from", "requests/s", "tokens/s"}}
	for _, peak := range t.Peaks {
		flags := "--peak " + words.Seconds(peak.Length)
		if peak.By != schedule.ByTokens {
			flags += " --peak-by " + peak.By
		}
		rate := func(n int) string { return words.Number(stats.Ratio(float64(n), peak.Length)) }
		from := words.Seconds(peak.From)
		if peak.Start != nil {
			from += " (" + peak.Start.Format(time.TimeOnly) + " UTC)"
		}
		rows = append(rows, []string{flags, from, rate(peak.Requests), rate(peak.Tokens)})
	}
	return document.Block{Table: rows}
}

// ArrivalCharts show the requests with some indexes, or all, over time. X counts from the first of them.
func ArrivalCharts(loaded *workload.Workload, indexes []int) []chart.Chart {
	first, last, count := 0, loaded.Len()-1, loaded.Len()
	if indexes != nil {
		first, last, count = indexes[0], indexes[len(indexes)-1], len(indexes)
	}
	origin := loaded.Request(first).Arrival
	seconds := (loaded.Request(last).Arrival - origin).Seconds()
	if seconds == 0 || loaded.Clock == trace.ClockNone {
		return nil
	}
	line := func() *timeline { return newTimeline(seconds, count) }
	arrivals, prompts, outputs, ttft, e2e := line(), line(), line(), line(), line()
	for r := range loaded.ScanSome(indexes) {
		at := (r.Arrival - origin).Seconds()
		arrivals.add(at, 1)
		if n := r.Recorded.Prompt; n != nil {
			prompts.add(at, float64(*n))
		}
		if n := r.Recorded.Output; n != nil {
			outputs.add(at, float64(*n))
		}
		if ms := r.Recorded.TTFTMillis; ms != nil && r.Recorded.Outcome == trace.OK {
			ttft.add(at, *ms)
		} else if ms := r.Recorded.E2EMillis; ms != nil && r.Recorded.Outcome == trace.OK {
			e2e.add(at, *ms)
		}
	}
	over := func(title, unit string) chart.Chart {
		return chart.Chart{Title: title, Y: unit, MaxX: seconds, Clock: &chart.Clock{Date: loaded.Date(origin), Offset: origin - loaded.Request(0).Arrival}}
	}
	load, in, out, latency := over("Arrivals", "requests/s"), over("Prompt tokens", "tokens/s"), over("Output tokens", "tokens/s"), over("TTFT", "ms")
	load.Add("requests", chart.Blue, chart.Solid, arrivals.rate())
	if len(prompts.percentile(50)) > 0 {
		in.Add("by time of arrival", chart.Purple, chart.Solid, prompts.rate())
	}
	if len(outputs.percentile(50)) > 0 {
		out.Add("by time of arrival", chart.Green, chart.Solid, outputs.rate())
	}
	unstreamed := over("End to end, of unstreamed requests", "ms")
	for c, times := range map[*chart.Chart]*timeline{&latency: ttft, &unstreamed: e2e} {
		c.Add("p50", chart.Blue, chart.Solid, times.percentile(50))
		c.Add("p95", chart.Orange, chart.Dashed, times.percentile(95))
	}
	return drawn(load, latency, in, out, unstreamed)
}

func lengthCharts(requests iter.Seq[*workload.Request]) []chart.Chart {
	var prompts, outputs stats.Sample
	ttft := map[string]stats.Sample{}
	for r := range requests {
		seen := r.Recorded
		prompts.AddCount(seen.Prompt)
		outputs.AddCount(seen.Output)
		if seen.TTFTMillis != nil && seen.Outcome == trace.OK {
			marker := cmp.Or(trace.Marker(seen.Prompt, seen.Cached), result.UnknownCache)
			ttft[marker] = append(ttft[marker], *seen.TTFTMillis)
		}
	}
	lengths, latency := distribution("Lengths", "tokens"), distribution("TTFT by cache marker", "ms")
	lengths.Add("prompt", chart.Purple, chart.Solid, cumulative(prompts))
	lengths.Add("reply", chart.Green, chart.Dashed, cumulative(outputs))
	for _, marker := range markers {
		latency.Add(marker, markerLooks[marker].color, markerLooks[marker].style, cumulative(ttft[marker]))
	}
	return drawn(lengths, latency)
}
