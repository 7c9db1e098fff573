package report

import (
	"fmt"
	"io"
	"time"

	"github.com/tokentape/tokentape/internal/inspect"
)

// Profile writes what a trace holds, for a terminal.
func Profile(w io.Writer, t *inspect.Profile) error {
	var p page
	for _, f := range profileFacts(t) {
		p.fact(f[0], "%s", f[1])
	}
	p.table(lengthsTable(t))
	if len(t.Peaks) > 0 {
		p.table(peaksTable(t))
	}
	p.notes("warning", t.Warnings)
	return p.writeTo(w)
}

func profileFacts(t *inspect.Profile) [][2]string {
	span := "no arrival times"
	if t.Duration != nil {
		span = seconds(*t.Duration)
		if t.Start != nil {
			span += " from " + t.Start.Format(time.DateTime) + " UTC"
		}
		if t.RequestRate != nil {
			span += ", " + number(t.RequestRate) + " requests/s"
		}
		if t.PeakOpen != nil {
			span += ", at most " + total(t.PeakOpen) + " open"
		}
	}
	tokens := fmt.Sprintf("%s in prompts, %s in replies", total(t.PromptTokens), total(t.OutputTokens))
	if t.WithoutUsage > 0 {
		tokens += fmt.Sprintf("; %s requests have no counts", count(t.WithoutUsage))
	}
	reuse := "unknown"
	if t.PrefixReuse != nil {
		reuse = percent(t.PrefixReuse) + " of prompt tokens repeat an earlier prompt"
	}
	if t.CachedShare != nil {
		reuse += "; the server had " + percent(t.CachedShare) + " cached"
	}
	return [][2]string{
		{"Requests", fmt.Sprintf("%s in %s sessions, %s dropped", count(t.Requests), count(t.Sessions), count(t.Dropped))},
		{"Time", span},
		{"Tokens", tokens},
		{"Prefix reuse", reuse},
		{"Cache", tally(t.Cache)},
		{"Outcomes", tally(t.Outcomes)},
		{"Cannot replay", tally(t.Skips)},
		{"Mode", tally(t.Modes)},
		{"APIs", tally(t.APIs)},
		{"Models", tally(t.Models)},
		{"Classes", tally(t.Classes)},
		{"Sources", tally(t.Sources)},
	}
}

func lengthsTable(t *inspect.Profile) [][]string {
	return [][]string{
		distributionHeader(""),
		distributionRow("Prompt tokens", t.Prompt),
		distributionRow("Output tokens", t.Output),
		distributionRow("Requests a session", t.Turns),
		distributionRow("TTFT, ms", t.TTFT),
		distributionRow("End to end, ms", t.E2E),
	}
}

func peaksTable(t *inspect.Profile) [][]string {
	rows := [][]string{{"Busiest window", "from", "requests/s", "tokens/s"}}
	for _, peak := range t.Peaks {
		flags := "--peak " + seconds(peak.Length)
		if peak.By != "tokens" {
			flags += " --peak-by " + peak.By
		}
		rows = append(rows, []string{
			flags, seconds(peak.From), number(new(float64(peak.Requests) / peak.Length)), number(new(float64(peak.Tokens) / peak.Length)),
		})
	}
	return rows
}
