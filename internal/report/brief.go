package report

import (
	"cmp"
	"slices"

	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

// detail says whether a figure that is as it should be is shown.
type detail bool

const (
	everything detail = true
	brief      detail = false
)

// The limits of what is normal. docs/results.md lists them.
const (
	noticeableLag   = result.MaxGeneratorLag / 10 // ms at p99
	noticeableStall = 250                         // ms
	fewRequests     = 10
	briefGroups     = 4
)

func (d detail) showsMetric(m *metric.Metric, s *result.Summary) bool {
	switch {
	case !m.Listed(s):
		return false
	case d == everything:
		return true
	case m == metric.Lag:
		return s.Wait.Count > 0 || s.Lag.P99 != nil && *s.Lag.P99 > noticeableLag
	case m == metric.ITL:
		return s.ITL.P99 != nil && s.ITL.P50 != nil && *s.ITL.P99 > *s.ITL.P50+noticeableStall
	}
	return m != metric.TokensPerSecond && m.In(s).Count > 0
}

// showsMarker splits the first latency only, and leaves out a marker that repeats the whole
// or holds almost nothing, unless those few are the slow ones.
func (d detail) showsMarker(m *metric.Metric, s *result.Summary, part *result.Distribution) bool {
	whole := m.In(s)
	switch {
	case d == everything || part.Count == 0:
		return part.Count > 0
	case m != metric.TTFT && s.TTFT.Count > 0, part.Count == whole.Count:
		return false
	case part.Count >= max(fewRequests, whole.Count/50):
		return true
	}
	return part.P50 != nil && whole.P50 != nil && *part.P50 > 3**whole.P50
}

// showsShare is for something that should happen to few requests.
func (d detail) showsShare(some, all int) bool { return all > 0 && (d == everything || 4*some > all) }

func (d detail) showsRates(a result.ArrivalFidelity) bool {
	return d == everything || a.AchievedRate == nil || *a.AchievedRate < 0.98**a.IntendedRate
}

// showsServer is true of a server under pressure.
func (d detail) showsServer(s *result.Server) bool {
	above := func(v *float64, limit float64) bool { return v != nil && *v > limit }
	running := *cmp.Or(s.PeakRunning, new(0.0))
	return d == everything || above(s.PeakWaiting, running/4) || above(s.PeakKVUse, 0.9) || above(s.Preemptions, 0)
}

func (d detail) showsColdStart(c *result.ColdStart) bool {
	slow := func(first *float64) bool {
		return first != nil && c.Later != nil && *first > max(3**c.Later, *c.Later+noticeableStall)
	}
	return c != nil && (d == everything || slow(c.Probe) || slow(c.First))
}

// pickGroups takes names with the largest first. Where few fit, those in trouble go ahead.
func (d detail) pickGroups(names []string, groups map[string]result.Group) []string {
	if d == everything {
		return names[:min(len(names), shownGroups)]
	}
	trouble := func(name string) int {
		switch g := groups[name]; {
		case g.Objectives != nil && !g.Objectives.Met:
			return 2
		case g.Failed > 0:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(trouble(b), trouble(a)) })
	return names[:min(len(names), briefGroups)]
}
