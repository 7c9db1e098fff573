package compare

import (
	"slices"
	"sort"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/chart"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/replay/result"
)

const (
	curvePoints = 150 // of each side, which keeps the page of many sides small
	// A run is cut into at most so many stretches, each of about so many requests or more.
	maxStretches, stretchRequests = 30, 15
)

// look gives each of up to maxSides its own colour and dashes.
func look(side int) (chart.Color, chart.Style) {
	colors := []chart.Color{chart.Blue, chart.Orange, chart.Green, chart.Purple, chart.Red, chart.Teal, chart.Gold, chart.Muted}
	styles := []chart.Style{chart.Solid, chart.Dashed, chart.Dotted}
	return colors[side%len(colors)], styles[side%len(styles)]
}

func (s *Set) chartSections() []document.Section {
	distribution := func(title, unit string) chart.Chart {
		return chart.Chart{Title: title, X: unit, Y: "% of requests at or below", LogX: true}
	}
	names := s.names()
	var overlaid, against []chart.Chart
	for _, m := range metric.Main() {
		curves := distribution(m.Title(), m.Unit.Symbol)
		tail := chart.Chart{Title: m.Title() + " p95, of each side", X: "output tokens/s", Y: m.Unit.Symbol}
		cloud := chart.Chart{Title: m.Title() + " p50, of each stretch of time", X: "output tokens/s", Y: m.Unit.Symbol}
		for i, side := range s.sides {
			color, style := look(i)
			curves.Add(names[i], color, style, cumulative(side.sample(m)))
			summary := &side.Record.Summary
			if x, y := summary.OutputThroughput, m.In(summary).P95; x != nil && y != nil {
				tail.Add(names[i], color, chart.Dots, []chart.Point{{X: *x, Y: *y}})
			}
			cloud.Add(names[i], color, chart.Dots, side.stretches(m))
		}
		overlaid, against = append(overlaid, curves), append(against, tail, cloud)
	}
	if s.otherTraffic() {
		prompt, reply := distribution("Prompt length", "tokens"), distribution("Reply length", "tokens")
		for i, side := range s.sides {
			color, style := look(i)
			prompts, replies := side.lengths()
			prompt.Add(names[i], color, style, cumulative(prompts))
			reply.Add(names[i], color, style, cumulative(replies))
		}
		overlaid = append(overlaid, prompt, reply)
	}
	return slices.Concat(
		chartSection("Distributions", "Each curve has all of a side's completed requests. Further left is less.", overlaid),
		chartSection("Latency against throughput", "Lower and further right is better. Sides that keep up with the same arrivals have the same throughput.", against))
}

func chartSection(title, note string, charts []chart.Chart) []document.Section {
	if charts = slices.DeleteFunc(charts, func(c chart.Chart) bool { return len(c.Series) == 0 }); len(charts) == 0 {
		return nil
	}
	return []document.Section{{Title: title, Blocks: []document.Block{{Charts: charts, Note: note}}}}
}

func (s *Side) sample(m *metric.Metric) stats.Sample {
	sample := make(stats.Sample, 0, s.Rows.Len())
	for row := range s.Rows.Scan(rowtable.DetailFor(m)) {
		if m.Covers(row) {
			sample = m.Append(sample, row)
		}
	}
	return sample
}

// cumulative is the share of a sample at or below each value that a logarithmic axis can show.
func cumulative(sample stats.Sample) (points []chart.Point) {
	slices.Sort(sample)
	first := sort.Search(len(sample), func(i int) bool { return sample[i] > 0 })
	shown := min(len(sample)-first, curvePoints)
	for i := range shown {
		at := first + i*(len(sample)-first-1)/max(1, shown-1)
		points = append(points, chart.Point{X: sample[at], Y: 100 * float64(at+1) / float64(len(sample))})
	}
	return points
}

// stretches places equal stretches of the first repeat by the tokens that came in each,
// and by the median of the requests that were sent in it.
func (s *Side) stretches(m *metric.Metric) (points []chart.Point) {
	shown := func(row *result.Row) bool {
		return row.Repeat == 0 && row.Result == result.Completed && row.Sent != nil && row.E2E != nil && row.OutputTokens != nil
	}
	requests, end := 0, 0.0
	for row := range s.Rows.Scan(rowtable.WithoutGaps) {
		if shown(row) {
			requests, end = requests+1, max(end, *row.Sent+*row.E2E)
		}
	}
	n := min(maxStretches, requests/stretchRequests)
	if n < 2 || end <= 0 {
		return nil
	}
	width, tokens, samples := end/float64(n), make([]float64, n), make([]stats.Sample, n)
	stretch := func(ms float64) int { return min(max(0, int(ms/width)), n-1) }
	for row := range s.Rows.Scan(rowtable.DetailFor(m)) {
		if !shown(row) {
			continue
		}
		from, to := *row.Sent, *row.Sent+*row.E2E
		samples[stretch(from)] = m.Append(samples[stretch(from)], row)
		if row.TTFT != nil {
			from += *row.TTFT
		}
		if to <= from {
			tokens[stretch(to)] += float64(*row.OutputTokens)
			continue
		}
		for i := stretch(from); i <= stretch(to); i++ {
			overlap := min(to, float64(i+1)*width) - max(from, float64(i)*width)
			tokens[i] += float64(*row.OutputTokens) * max(0, overlap) / (to - from)
		}
	}
	for i, sample := range samples {
		if slices.Sort(sample); len(sample) > 0 {
			points = append(points, chart.Point{X: 1000 * tokens[i] / width, Y: stats.Percentile(sample, 50)})
		}
	}
	return points
}
