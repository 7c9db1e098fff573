package evaluate

import (
	"maps"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

// A sample takes 8 bytes a row while it is gathered, so a pass over the rows
// gathers only this many.
const samplesPerPass = 3

// Groups divides a run's rows.
type Groups struct {
	// Sizes says how many rows each group has at most, since a sample that had to
	// grow would take twice the memory.
	Sizes []int
	// Of returns the index of a row's group, or -1 if it is in none.
	Of func(*result.Row) int
}

func oneGroup(rows *rowtable.Table) Groups {
	return Groups{Sizes: []int{rows.Len()}, Of: func(*result.Row) int { return 0 }}
}

// Gather reads some metrics in one pass, and returns each one's sample for each group.
func Gather(rows *rowtable.Table, metrics []*metric.Metric, groups Groups) [][]stats.Sample {
	samples := make([][]stats.Sample, len(metrics))
	for i := range metrics {
		for _, size := range groups.Sizes {
			samples[i] = append(samples[i], make(stats.Sample, 0, size))
		}
	}
	for r := range rows.Scan(rowtable.DetailFor(metrics...)) {
		group := groups.Of(r)
		if group < 0 {
			continue
		}
		for i, m := range metrics {
			if m.Covers(r) {
				samples[i][group] = m.Append(samples[i][group], r)
			}
		}
	}
	return samples
}

// addDistributions describes every metric, given how many completed requests have each cache marker.
func addDistributions(s *result.Summary, rows *rowtable.Table, completed map[string]int) {
	addOverall(s, rows)

	markers := slices.Sorted(maps.Keys(completed))
	groups := Groups{Of: func(r *result.Row) int { return slices.Index(markers, s.Marker(r)) }}
	for _, marker := range markers {
		groups.Sizes = append(groups.Sizes, completed[marker])
	}
	byMarker := make([]result.Latency, len(markers))
	addPerRequest(s, byMarker, rows, groups)
	addPerGap(s, byMarker, rows, groups)
	s.ByCache = map[string]result.Latency{}
	for group, marker := range markers {
		s.ByCache[marker] = byMarker[group]
	}
}

// addOverall describes the metrics that are not split by marker.
func addOverall(s *result.Summary, rows *rowtable.Table) {
	metrics := metric.Where(func(m *metric.Metric) bool { return m.InLatency == nil })
	for some := range slices.Chunk(metrics, samplesPerPass) {
		for i, samples := range Gather(rows, some, oneGroup(rows)) {
			*some[i].In(s) = describe(samples[0])
		}
	}
}

// addPerRequest describes the metrics that are split by marker, and have one value for a request.
func addPerRequest(s *result.Summary, byMarker []result.Latency, rows *rowtable.Table, groups Groups) {
	metrics := metric.Where(func(m *metric.Metric) bool { return m.InLatency != nil && !m.PerGap })
	whole := make(stats.Sample, 0, s.Completed)
	for some := range slices.Chunk(metrics, samplesPerPass-1) { // whole is one more
		for i, samples := range Gather(rows, some, groups) {
			whole = whole[:0]
			for group, sample := range samples {
				*some[i].InLatency(&byMarker[group]) = describe(sample)
				whole = append(whole, sample...)
			}
			*some[i].In(s) = describe(whole)
		}
	}
}

// addPerGap describes the metrics whose values are the gaps.
func addPerGap(s *result.Summary, byMarker []result.Latency, rows *rowtable.Table, groups Groups) {
	for _, m := range metric.Where(func(m *metric.Metric) bool { return m.PerGap }) {
		counts := make([]stats.Counts, len(byMarker))
		for r := range rows.Scan(rowtable.WithGaps) {
			if m.Covers(r) {
				counts[groups.Of(r)].Add(r.Gaps...)
			}
		}
		var whole stats.Counts
		for group := range counts {
			*m.InLatency(&byMarker[group]) = result.Distribution(counts[group].Describe())
			for gap, n := range counts[group].All() {
				whole.AddTimes(gap, n)
			}
		}
		*m.In(s) = result.Distribution(whole.Describe())
	}
}

// describe sorts a sample and describes it.
func describe(s stats.Sample) result.Distribution { return result.Distribution(s.Describe()) }
