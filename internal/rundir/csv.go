package rundir

import (
	"cmp"
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

type column struct {
	name string
	cell func(*result.Row) string
}

// columns are requests.csv: every field of a row but its gaps, behind the seven
// that scripts written for simpler benchmarks expect.
var columns = []column{
	metricColumn(metric.TTFT),
	{"total_s", func(r *result.Row) string {
		if r.E2E == nil {
			return ""
		}
		return decimal(new(*r.E2E/1000), 6)
	}},
	metricColumn(metric.TokensPerSecond),
	{"prompt_tokens", func(r *result.Row) string { return integer(r.PromptTokens) }},
	{"output_tokens", func(r *result.Row) string { return integer(r.OutputTokens) }},
	{"ok", func(r *result.Row) string { return strconv.FormatBool(r.Result == result.Completed) }},
	{"error", func(r *result.Row) string { return r.Error }},
	{"id", func(r *result.Row) string { return r.ID.String() }},
	{"copy", func(r *result.Row) string { return integer(&r.Copy) }},
	{"pass", func(r *result.Row) string { return integer(&r.Pass) }},
	{"repeat", func(r *result.Row) string { return integer(&r.Repeat) }},
	{"session", func(r *result.Row) string { return integer(&r.Session) }},
	{"api", func(r *result.Row) string { return r.API }},
	{"model", func(r *result.Row) string { return inert(r.Model) }},
	{"class", func(r *result.Row) string { return inert(r.Class) }},
	{"stream", func(r *result.Row) string { return boolean(&r.Stream) }},
	{"result", func(r *result.Row) string { return r.Result }},
	{"status", func(r *result.Row) string { return integer(r.Status) }},
	{"finish_reason", func(r *result.Row) string { return r.FinishReason }},
	{"scheduled_ms", func(r *result.Row) string { return decimal(&r.Scheduled, 3) }},
	{"sent_ms", func(r *result.Row) string { return decimal(r.Sent, 3) }},
	metricColumn(metric.Lag),
	metricColumn(metric.Wait),
	metricColumn(metric.FirstAnswer),
	metricColumn(metric.TPOT),
	{"cached_tokens", func(r *result.Row) string { return integer(r.CachedTokens) }},
	{"expected_cached_tokens", func(r *result.Row) string { return integer(r.ExpectedCached) }},
	{"allowed_cached_tokens", func(r *result.Row) string { return integer(r.AllowedCached) }},
	{"expected_cache", func(r *result.Row) string { return r.ExpectedCache }},
	{"observed_cache", func(r *result.Row) string { return r.ObservedCache }},
	{"planned_prompt_tokens", func(r *result.Row) string { return integer(&r.PlannedPrompt) }},
	{"planned_output_tokens", func(r *result.Row) string { return integer(&r.PlannedOutput) }},
	{"output_estimated", func(r *result.Row) string { return boolean(&r.OutputEstimated) }},
	{"constrained", func(r *result.Row) string { return boolean(&r.Constrained) }},
	{"clipped", func(r *result.Row) string { return boolean(&r.Clipped) }},
	{"history", func(r *result.Row) string { return r.History }},
	{"overlapped", func(r *result.Row) string { return boolean(r.Overlapped) }},
	{"recorded_prompt_tokens", func(r *result.Row) string { return integer(r.RecordedPrompt) }},
	{"recorded_output_tokens", func(r *result.Row) string { return integer(r.RecordedOutput) }},
	{"recorded_cached_tokens", func(r *result.Row) string { return integer(r.RecordedCached) }},
	{"recorded_ttft_ms", func(r *result.Row) string { return decimal(r.RecordedTTFT, 3) }},
	{"recorded_e2e_ms", func(r *result.Row) string { return decimal(r.RecordedE2E, 3) }},
	{"replies", func(r *result.Row) string { return integer(&r.Replies) }},
	{"lumped", func(r *result.Row) string { return boolean(&r.Lumped) }},
	{"tpot_estimated", func(r *result.Row) string { return boolean(&r.TPOTEstimated) }},
	{"source", func(r *result.Row) string { return inert(r.Source) }},
}

func metricColumn(m *metric.Metric) column {
	return column{m.Key(), func(r *result.Row) string {
		value, ok := m.Read(r)
		if !ok {
			return ""
		}
		return decimal(&value, 3)
	}}
}

func writeCSV(w io.Writer, rows *rowtable.Table) error {
	out, cells := csv.NewWriter(w), make([]string, len(columns))
	for i, c := range columns {
		cells[i] = c.name
	}
	if err := out.Write(cells); err != nil {
		return err
	}
	for r := range rows.Scan(rowtable.WithoutGaps) {
		for i, c := range columns {
			cells[i] = c.cell(r)
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return cmp.Or(out.Error(), rows.Err())
}

func decimal(v *float64, places int) string {
	if v == nil {
		return ""
	}
	return strconv.FormatFloat(*v, 'f', places, 64)
}

func integer(n *int) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(*n)
}

func boolean(b *bool) string {
	if b == nil {
		return ""
	}
	return strconv.FormatBool(*b)
}

// inert keeps a spreadsheet from running a name as a formula.
func inert(text string) string {
	if trimmed := strings.TrimLeft(text, " \t\r\n"); trimmed != "" && strings.ContainsAny(trimmed[:1], "=+-@") {
		return "'" + text
	}
	return text
}
