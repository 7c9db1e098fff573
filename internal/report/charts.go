package report

import (
	"slices"

	"github.com/tokentape/tokentape/internal/chart"
	"github.com/tokentape/tokentape/internal/run"
	"github.com/tokentape/tokentape/internal/stats"
	"github.com/tokentape/tokentape/internal/trace"
)

var markerLooks = map[string]struct {
	color chart.Color
	style chart.Style
}{
	trace.Cold: {chart.Blue, chart.Solid}, trace.Partial: {chart.Purple, chart.Dotted},
	trace.Warm: {chart.Orange, chart.Dashed}, run.UnknownCache: {chart.Muted, chart.Solid},
}

// drawn leaves out the charts that have nothing to show.
func drawn(charts ...chart.Chart) []chart.Chart {
	return slices.DeleteFunc(charts, func(c chart.Chart) bool { return len(c.Series) == 0 })
}

// timeline sorts values into equal stretches of time.
type timeline struct {
	width   float64 // seconds
	buckets []stats.Sample
}

// newTimeline has stretches long enough to hold a few events each.
func newTimeline(seconds float64, events int) *timeline {
	n := min(60, max(1, events/10))
	return &timeline{max(seconds, 1e-3) / float64(n), make([]stats.Sample, n)}
}

func (t *timeline) add(second, value float64) {
	i := min(max(0, int(second/t.width)), len(t.buckets)-1)
	t.buckets[i] = append(t.buckets[i], value)
}

func (t *timeline) rate() (points []chart.Point) {
	for i, b := range t.buckets {
		points = append(points, chart.Point{X: (float64(i) + 0.5) * t.width, Y: b.Sum() / t.width})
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
func timeCharts(r *run.Record, all []*run.Row) []chart.Chart {
	rows := slices.DeleteFunc(slices.Clone(all), func(row *run.Row) bool { return row.Repeat > 0 || row.Sent == nil })
	if len(rows) == 0 {
		return nil
	}
	seconds, x := run.Duration(rows), "seconds"
	if r.Contract.Load.Repeats > 1 {
		x = "seconds into the first repeat"
	}
	line := func() *timeline { return newTimeline(seconds, len(rows)) }
	sent, completed, failed, ttft, e2e := line(), line(), line(), line(), line()
	for _, row := range rows {
		start, end := *row.Sent/1000, (*row.Sent+*row.E2E)/1000
		sent.add(start, 1)
		switch row.Result {
		case run.Failed:
			failed.add(end, 1)
		case run.Completed:
			completed.add(end, 1)
			if e2e.add(start, *row.E2E); row.TTFT != nil {
				ttft.add(start, *row.TTFT)
			}
		}
	}

	load := chart.Chart{Title: "Load", X: x, Y: "requests/s", MaxX: seconds}
	load.Add("sent", chart.Blue, chart.Solid, sent.rate())
	load.Add("completed", chart.Green, chart.Dashed, completed.rate())
	if r.Summary.Failed > 0 {
		load.Add("failed", chart.Orange, chart.Dotted, failed.rate())
	}
	latency := chart.Chart{Title: "TTFT, by time of sending", X: x, Y: "ms", MaxX: seconds}
	if r.Summary.TTFT.Count == 0 {
		latency.Title, ttft = "End to end, by time of sending", e2e
	}
	latency.Add("p50", chart.Blue, chart.Solid, ttft.percentile(50))
	latency.Add("p95", chart.Orange, chart.Dashed, ttft.percentile(95))

	gauge := func(scale float64, of func(run.Sample) *float64) (points []chart.Point) {
		for _, s := range r.Server.Samples {
			if v := of(s); v != nil && s.Repeat == 0 {
				points = append(points, chart.Point{X: s.At, Y: *v * scale})
			}
		}
		return points
	}
	queue := chart.Chart{Title: "In the server", X: x, Y: "requests", MaxX: seconds}
	queue.Add("running", chart.Blue, chart.Solid, gauge(1, func(s run.Sample) *float64 { return s.Running }))
	queue.Add("queued", chart.Orange, chart.Dashed, gauge(1, func(s run.Sample) *float64 { return s.Waiting }))
	cache := chart.Chart{Title: "KV cache", X: x, Y: "% in use", MaxX: seconds}
	cache.Add("held by running requests", chart.Purple, chart.Solid, gauge(100, func(s run.Sample) *float64 { return s.KVUse }))
	return drawn(load, latency, queue, cache)
}

// cumulative is the share of a sample at or below each value.
func cumulative(sample stats.Sample) []chart.Point {
	slices.Sort(sample)
	points := make([]chart.Point, len(sample))
	for i, v := range sample {
		points[i] = chart.Point{X: v, Y: 100 * float64(i+1) / float64(len(sample))}
	}
	return points
}

func distribution(title, unit string) chart.Chart {
	return chart.Chart{Title: title, X: unit, Y: "% of requests at or below", LogX: true}
}

func cacheCharts(s *run.Summary, rows []*run.Row) []chart.Chart {
	ttft, e2e, tpot := distribution("TTFT", "ms"), distribution("End to end", "ms"), distribution("TPOT", "ms")
	work := chart.Chart{Title: "TTFT against uncached tokens", X: "uncached prompt tokens", Y: "ms"}
	for _, marker := range markers {
		var first, whole, each stats.Sample
		var dots []chart.Point
		for _, row := range rows {
			if row.Result != run.Completed || s.Marker(row) != marker {
				continue
			}
			first.Add(row.TTFT)
			whole.Add(row.E2E)
			each.Add(row.TPOT)
			hits := row.CachedTokens
			if s.ByCacheMarker == "expected" {
				hits = row.ExpectedCached
			}
			if hits != nil && row.PromptTokens != nil && row.TTFT != nil {
				dots = append(dots, chart.Point{X: float64(max(0, *row.PromptTokens-*hits)), Y: *row.TTFT})
			}
		}
		name, look := markerName(s, marker), markerLooks[marker]
		ttft.Add(name, look.color, look.style, cumulative(first))
		e2e.Add(name, look.color, look.style, cumulative(whole))
		tpot.Add(name, look.color, look.style, cumulative(each))
		work.Add(name, look.color, chart.Dots, dots)
	}
	return drawn(ttft, work, e2e, tpot)
}

func fidelityCharts(rows []*run.Row) []chart.Chart {
	both := func(title, unit string, of func(*run.Row) (recorded, replayed *float64)) chart.Chart {
		var before, after stats.Sample
		for _, row := range rows {
			if a, b := of(row); a != nil && b != nil && row.Result == run.Completed {
				before, after = append(before, *a), append(after, *b)
			}
		}
		c := distribution(title, unit)
		c.Add("recorded", chart.Muted, chart.Solid, cumulative(before))
		c.Add("replayed", chart.Green, chart.Dashed, cumulative(after))
		return c
	}
	number := func(n *int) *float64 {
		if n == nil {
			return nil
		}
		return new(float64(*n))
	}
	return drawn(
		both("Prompt length", "tokens", func(r *run.Row) (a, b *float64) { return number(r.RecordedPrompt), number(r.PromptTokens) }),
		both("Reply length", "tokens", func(r *run.Row) (a, b *float64) { return number(r.RecordedOutput), number(r.OutputTokens) }),
		both("TTFT", "ms", func(r *run.Row) (a, b *float64) { return r.RecordedTTFT, r.TTFT }),
		both("End to end", "ms", func(r *run.Row) (a, b *float64) { return r.RecordedE2E, r.E2E }),
	)
}
