package report

import (
	"slices"
	"sort"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/chart"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

var markerLooks = map[string]struct {
	color chart.Color
	style chart.Style
}{
	trace.Cold: {chart.Blue, chart.Solid}, trace.Partial: {chart.Purple, chart.Dotted},
	trace.Warm: {chart.Orange, chart.Dashed}, result.UnknownCache: {chart.Muted, chart.Solid},
}

// drawn leaves out the charts that have nothing to show.
func drawn(charts ...chart.Chart) []chart.Chart {
	return slices.DeleteFunc(charts, func(c chart.Chart) bool { return len(c.Series) == 0 })
}

// timeline sorts values into equal stretches of time.
type timeline struct {
	width   float64 // seconds
	sums    []float64
	buckets []stats.Sample
}

// newTimeline has stretches long enough to hold a few events each.
func newTimeline(seconds float64, events int) *timeline {
	n := min(60, max(1, events/10))
	return &timeline{max(seconds, 1e-3) / float64(n), make([]float64, n), make([]stats.Sample, n)}
}

func (t *timeline) stretch(second float64) int {
	return min(max(0, int(second/t.width)), len(t.buckets)-1)
}

// count is add for a timeline that is only asked for its rate.
func (t *timeline) count(second, amount float64) { t.sums[t.stretch(second)] += amount }

func (t *timeline) add(second, value float64) {
	t.count(second, value)
	t.buckets[t.stretch(second)].Add(&value)
}

func (t *timeline) rate() (points []chart.Point) {
	for i, sum := range t.sums {
		points = append(points, chart.Point{X: (float64(i) + 0.5) * t.width, Y: sum / t.width})
	}
	return points
}

func (t *timeline) percentile(p float64) (points []chart.Point) {
	for i, b := range t.buckets {
		if slices.Sort(b); len(b) > 0 {
			points = append(points, chart.Point{X: (float64(i) + 0.5) * t.width, Y: stats.Percentile(b, p)})
		}
	}
	return points
}

// timeCharts show the first repeat.
func timeCharts(r *result.Record, rows *rowtable.Table) []chart.Chart {
	shown := func(row *result.Row) bool { return row.Repeat == 0 && row.Sent != nil }
	events, seconds, x := 0, 0.0, "seconds"
	for row := range rows.Scan(rowtable.WithoutGaps) {
		if shown(row) {
			events++
			seconds = max(seconds, (*row.Sent+*row.E2E)/1000)
		}
	}
	if events == 0 {
		return nil
	}
	if r.Contract.Load.Repeats > 1 {
		x = "seconds into the first repeat"
	}
	line := func() *timeline { return newTimeline(seconds, events) }
	sent, completed, failed, waits := line(), line(), line(), line()
	wait := metric.TTFT
	if r.Summary.TTFT.Count == 0 {
		wait = metric.E2E
	}
	for row := range rows.Scan(rowtable.WithoutGaps) {
		if !shown(row) {
			continue
		}
		start, end := *row.Sent/1000, (*row.Sent+*row.E2E)/1000
		sent.count(start, 1)
		switch row.Result {
		case result.Failed:
			failed.count(end, 1)
		case result.Completed:
			completed.count(end, 1)
			if ms, ok := wait.Read(row); ok {
				waits.add(start, ms)
			}
		}
	}

	load := chart.Chart{Title: "Load", X: x, Y: "requests/s", MaxX: seconds}
	load.Add("sent", chart.Blue, chart.Solid, sent.rate())
	load.Add("completed", chart.Green, chart.Dashed, completed.rate())
	if r.Summary.Failed > 0 {
		load.Add("failed", chart.Orange, chart.Dotted, failed.rate())
	}
	latency := chart.Chart{Title: wait.Title() + ", by time of sending", X: x, Y: wait.Unit.Symbol, MaxX: seconds}
	latency.Add("p50", chart.Blue, chart.Solid, waits.percentile(50))
	latency.Add("p95", chart.Orange, chart.Dashed, waits.percentile(95))

	gauge := func(scale float64, of func(result.Sample) *float64) (points []chart.Point) {
		for _, s := range r.Server.Samples {
			if v := of(s); v != nil && s.Repeat == 0 {
				points = append(points, chart.Point{X: s.At, Y: *v * scale})
			}
		}
		return points
	}
	queue := chart.Chart{Title: "In the server", X: x, Y: "requests", MaxX: seconds}
	queue.Add("running", chart.Blue, chart.Solid, gauge(1, func(s result.Sample) *float64 { return s.Running }))
	queue.Add("queued", chart.Orange, chart.Dashed, gauge(1, func(s result.Sample) *float64 { return s.Waiting }))
	cache := chart.Chart{Title: "KV cache", X: x, Y: "% in use", MaxX: seconds}
	cache.Add("held by running requests", chart.Purple, chart.Solid, gauge(100, func(s result.Sample) *float64 { return s.KVUse }))
	return drawn(load, latency, queue, cache)
}

// cumulative is the share of a sample at or below each value that a logarithmic axis can show.
func cumulative(sample stats.Sample) (points []chart.Point) {
	slices.Sort(sample)
	first := sort.Search(len(sample), func(i int) bool { return sample[i] > 0 })
	for _, i := range chart.Kept(len(sample) - first) {
		points = append(points, chart.Point{X: sample[first+i], Y: 100 * float64(first+i+1) / float64(len(sample))})
	}
	return points
}

func distribution(title, unit string) chart.Chart {
	return chart.Chart{Title: title, X: unit, Y: "% of requests at or below", LogX: true}
}

// uncached counts the prompt tokens that a request's marker takes as computed.
func uncached(s *result.Summary, row *result.Row) *int {
	hits := row.CachedTokens
	if s.ByCacheMarker == "expected" {
		hits = row.ExpectedCached
	}
	if hits == nil || row.PromptTokens == nil {
		return nil
	}
	return new(max(0, *row.PromptTokens-*hits))
}

// uncachedWork places a request by its uncached tokens and its TTFT, if both are known.
func uncachedWork(s *result.Summary, row *result.Row) (dot chart.Point, known bool) {
	tokens := uncached(s, row)
	if tokens == nil || row.TTFT == nil {
		return dot, false
	}
	return chart.Point{X: float64(*tokens), Y: *row.TTFT}, true
}

// cacheCharts show each main metric by cache marker. The cost of uncached tokens follows TTFT.
func cacheCharts(s *result.Summary, rows *rowtable.Table) []chart.Chart {
	groups := evaluate.Groups{Of: func(row *result.Row) int { return slices.Index(markers, s.Marker(row)) }}
	for _, marker := range markers {
		claimed := s.ByCache[marker].E2E.Count // by a file, which can be damaged
		groups.Sizes = append(groups.Sizes, min(max(0, claimed), rows.Len()))
	}
	// Those that the table splits by marker come first.
	metrics := slices.Concat(
		metric.Where(func(m *metric.Metric) bool { return m.Main && m.ListedByMarker }),
		metric.Where(func(m *metric.Metric) bool { return m.Main && !m.ListedByMarker }))

	var charts []chart.Chart
	for i, samples := range evaluate.Gather(rows, metrics, groups) {
		m := metrics[i]
		c := distribution(m.Title(), m.Unit.Symbol)
		for group, marker := range markers {
			look := markerLooks[marker]
			c.Add(markerName(s, marker), look.color, look.style, cumulative(samples[group]))
		}
		charts = append(charts, c)
		if m == metric.TTFT {
			charts = append(charts, workChart(s, rows, groups))
		}
	}
	return drawn(charts...)
}

// workChart counts each marker's dots in one pass, and picks those that are drawn in another.
func workChart(s *result.Summary, rows *rowtable.Table, groups evaluate.Groups) chart.Chart {
	allDots := func(yield func(int, chart.Point) bool) {
		for row := range rows.Scan(rowtable.WithoutGaps) {
			group := groups.Of(row)
			if group < 0 || row.Result != result.Completed {
				continue
			}
			if dot, known := uncachedWork(s, row); known && !yield(group, dot) {
				return
			}
		}
	}
	counts := make([]int, len(markers))
	for group := range allDots {
		counts[group]++
	}
	kept := make([][]int, len(markers))
	for group, n := range counts {
		kept[group] = chart.Kept(n)
	}
	dots, passed := make([][]chart.Point, len(markers)), make([]int, len(markers))
	for group, dot := range allDots {
		if next := kept[group][len(dots[group])]; passed[group] == next {
			dots[group] = append(dots[group], dot)
		}
		passed[group]++
	}

	c := chart.Chart{Title: "TTFT against uncached tokens", X: "uncached prompt tokens", Y: "ms"}
	for group, marker := range markers {
		c.Add(markerName(s, marker), markerLooks[marker].color, chart.Dots, dots[group])
	}
	return c
}

// recordedAndReplayed takes two samples for their room.
func recordedAndReplayed[T int | float64](c chart.Chart, rows *rowtable.Table, before, after stats.Sample, of func(*result.Row) (recorded, replayed *T)) chart.Chart {
	for row := range rows.Scan(rowtable.WithoutGaps) {
		if a, b := of(row); a != nil && b != nil && row.Result == result.Completed {
			before, after = append(before, float64(*a)), append(after, float64(*b))
		}
	}
	c.Add("recorded", chart.Muted, chart.Solid, cumulative(before))
	c.Add("replayed", chart.Green, chart.Dashed, cumulative(after))
	return c
}

func fidelityCharts(rows *rowtable.Table) []chart.Chart {
	before, after := make(stats.Sample, 0, rows.Len()), make(stats.Sample, 0, rows.Len())
	tokens := func(title string, of func(*result.Row) (a, b *int)) chart.Chart {
		return recordedAndReplayed(distribution(title, "tokens"), rows, before, after, of)
	}
	millis := func(title string, of func(*result.Row) (a, b *float64)) chart.Chart {
		return recordedAndReplayed(distribution(title, "ms"), rows, before, after, of)
	}
	return drawn(
		tokens("Prompt length", func(r *result.Row) (a, b *int) { return r.RecordedPrompt, r.PromptTokens }),
		tokens("Reply length", func(r *result.Row) (a, b *int) { return r.RecordedOutput, r.OutputTokens }),
		millis(metric.TTFT.Title(), func(r *result.Row) (a, b *float64) { return r.RecordedTTFT, r.TTFT }),
		millis(metric.E2E.Title(), func(r *result.Row) (a, b *float64) { return r.RecordedE2E, r.E2E }),
	)
}
