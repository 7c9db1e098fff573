package evaluate

import (
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

// spreads says how the main metrics and the throughput varied between repeats.
func spreads(rows *rowtable.Table, repeats []totals) []result.Spread {
	all := []result.Spread{}
	if len(repeats) < 2 {
		return all
	}
	add := func(figure string, values stats.Sample) {
		if len(values) > 1 {
			all = append(all, newSpread(figure, values))
		}
	}

	byRepeat := Groups{Of: func(r *result.Row) int { return r.Repeat }}
	for _, t := range repeats {
		byRepeat.Sizes = append(byRepeat.Sizes, t.completed)
	}
	for some := range slices.Chunk(metric.Main(), samplesPerPass) {
		for i, samples := range Gather(rows, some, byRepeat) {
			var medians, tails stats.Sample
			for _, sample := range samples {
				d := sample.Describe()
				medians.Add(d.P50)
				tails.Add(d.P95)
			}
			add(some[i].Key()+".p50", medians)
			add(some[i].Key()+".p95", tails)
		}
	}

	var requests, output stats.Sample
	for _, t := range repeats {
		var s result.Summary
		addTotals(&s, t)
		requests.Add(s.RequestThroughput)
		output.Add(s.OutputThroughput)
	}
	add("request_throughput", requests)
	add("output_throughput", output)
	return all
}

func newSpread(figure string, values stats.Sample) result.Spread {
	s := result.Spread{Figure: figure, Values: values, Min: slices.Min(values), Max: slices.Max(values)}
	s.Mean = values.Sum() / float64(len(values))
	s.Spread = stats.Ratio(s.Max-s.Min, s.Mean)
	return s
}
