package compare

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/words"
)

// Gate says how much worse a figure may get: "ttft.p95>10%", "cold:ttft.p50>50ms",
// "class=chat:e2e.p95>10%" or "errors>1%".
type Gate struct {
	Figure
	text     string
	limit    float64
	absolute bool
}

// The gates on counts. Unless the user sets them, they allow nothing.
const (
	gateErrors = "errors"
	gateSkips  = "skips"
)

var gateForm = regexp.MustCompile(`^(?:class=(.+?):|source=(.+?):)?(?:(cold|partial|warm):)?` + // the group and the cache marker
	`([a-z0-9_]+)(?:\.([a-z0-9.]+))?\s*` + // the metric and the statistic
	`([<>])=?\s*([-+]?)(\S+)$`) // the direction, the sign and the limit

// GateCounts returns the names of the gates that take no statistic.
func GateCounts() []string { return append([]string{gateErrors, gateSkips}, replyChanges...) }

// GateMetrics lists, for help and errors, all that a gate can name.
func GateMetrics() string {
	return strings.Join(append(metric.Names(metric.ForGates()), GateCounts()...), ", ")
}

// ParseGate reads a gate.
func ParseGate(text string) (Gate, error) {
	text = strings.TrimSpace(text)
	fail := func(advice string) (Gate, error) { return Gate{}, errors.New(advice) }
	part := gateForm.FindStringSubmatch(text)
	if part == nil {
		return fail("write it like 'ttft.p95>10%', in quotes")
	}
	g := Gate{Figure: Figure{Class: part[1], Source: part[2], Cache: part[3], Metric: part[4], Statistic: part[5]}, text: text}
	namesAFall, limit := part[6] == "<" || part[7] == "-", part[8]

	m := metric.ByName(g.Metric)
	measured := slices.Contains(metric.ForGates(), m)
	percentile, isStatistic := stats.ParseStatistic(g.Statistic)
	switch {
	case !measured && !slices.Contains(GateCounts(), g.Metric):
		return fail("the metrics are " + GateMetrics())
	case measured && (!isStatistic || percentile == 0 || percentile == 100):
		return fail("give a percentile or the mean, such as " + g.Metric + ".p95")
	case !measured && g.Figure != (Figure{Metric: g.Metric}):
		return fail("write it like '" + g.Metric + ">1%'")
	}
	if fallIsWorse := measured && m.HigherIsBetter; namesAFall && !fallIsWorse {
		return fail("a gate names the change that fails, so write it with >, like 'ttft.p95>10%'")
	}

	number, percent := strings.CutSuffix(limit, "%")
	share, err := strconv.ParseFloat(number, 64)
	if err == nil && (percent || share == 0) && share >= 0 && !math.IsInf(share, 0) {
		g.limit = share / 100
		return g, nil
	}
	if d, err := time.ParseDuration(limit); err == nil && measured && m.Unit == metric.Milliseconds {
		g.limit, g.absolute = float64(d)/float64(time.Millisecond), true
		return g, nil
	}
	return fail("give the limit as a percentage, or for a latency as a time such as 50ms")
}

// GateResult is how one gate fared.
type GateResult struct {
	Gate    string `json:"gate"`
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
}

func (r *Result) judge(gates []Gate) {
	r.Gated, gates = len(gates) > 0, slices.Clone(gates)
	for _, name := range []string{gateErrors, gateSkips} {
		if !slices.ContainsFunc(gates, func(g Gate) bool { return g.Metric == name }) {
			gates = append(gates, Gate{Figure: Figure{Metric: name}, text: name + ">0%"})
		}
	}
	r.Verdict = Pass
	for _, g := range gates {
		verdict, reason := r.test(g)
		r.latencyGate = r.latencyGate || g.Statistic != ""
		r.straddles = r.straddles || strings.HasSuffix(reason, narrowing)
		if verdict == Pass && r.Exploratory {
			verdict, reason = Inconclusive, reason+", but the comparison is exploratory"
		}
		if verdict == Fail && r.failed.Statistic == "" {
			r.failed = g.Figure
		}
		r.Gates = append(r.Gates, GateResult{g.text, verdict, reason})
		r.Verdict = graver(r.Verdict, verdict)
	}
}

func graver(a, b string) string {
	if b == Fail || a == Pass {
		return b
	}
	return a
}

func (r *Result) test(g Gate) (verdict, reason string) {
	switch {
	case slices.Contains(replyChanges, g.Metric):
		return r.testReplies(g)
	case g.Statistic == "" && !r.Paired:
		return r.testShare(g)
	case g.Statistic == "":
		return r.testCount(g)
	}
	return r.testLatency(g)
}

func (r *Result) testCount(g Gate) (verdict, reason string) {
	if r.tally.baseCompleted == 0 {
		return Inconclusive, "none of the requests had completed in the base"
	}
	n, one, several := r.tally.newFailures, "now fails", "now fail"
	if g.Metric == gateSkips {
		n, one, several = r.tally.newSkips, "is now skipped", "are now skipped"
	}
	verdict = Pass
	if n-roundingError > g.limit*float64(r.tally.baseCompleted) {
		verdict = Fail
	}
	return verdict, fmt.Sprintf("of the %s that had completed, %s", words.Some(r.tally.baseCompleted, "request"), lost(n, one, several))
}

func (r *Result) testLatency(g Gate) (verdict, reason string) {
	c, found := r.find(g.Figure)
	if !found && g.Class+g.Source != "" {
		return Inconclusive, "no request of that class or source has this figure on both sides; check its name"
	} else if !found {
		return Inconclusive, "no request has this figure on both sides"
	}
	estimate, low, high := c.Worse(g.absolute)
	switch {
	case c.needed > 0:
		return Inconclusive, fmt.Sprintf("an interval at %s needs at least %s, and has %s; replay more of the trace",
			g.Statistic, words.Some(c.needed, "request"), words.Count(c.requests()))
	case c.DifferenceLow == nil:
		return Inconclusive, "too few of the repeats have this figure for an interval"
	case low == nil:
		return Inconclusive, "the base's figure is zero, or nearly, so a share of it says nothing; give the limit as a time, such as 50ms"
	}
	verdict, reason = g.decide(*estimate, *low, *high)
	switch {
	case verdict == Inconclusive:
		reason += "; " + narrowing
	case verdict == Pass && float64(c.lost) > fewRequests*float64(c.Pairs+c.lost):
		return Inconclusive, fmt.Sprintf("%s, but that leaves out %d of %d requests, which no longer have this figure", reason, c.lost, c.Pairs+c.lost)
	case verdict == Pass && !r.Paired && r.lostShare(c) > fewRequests:
		return Inconclusive, fmt.Sprintf("%s, but the share of requests that have this figure fell by %.0f%%", reason, 100*r.lostShare(c))
	}
	return verdict, reason
}

const narrowing = "more requests or more repeats (replay --repeat) narrow the interval"

// decide takes a change for the worse and its interval.
func (g Gate) decide(estimate, low, high float64) (verdict, reason string) {
	from, to := low, high
	if g.higherIsBetter() {
		from, to = -high, -low // the interval has the table's sign
	}
	direction := "worse"
	if estimate < 0 {
		direction = "better"
	}
	reason = fmt.Sprintf("%.1f%% %s (%+.1f%% to %+.1f%%)", 100*math.Abs(estimate), direction, 100*from, 100*to)
	if g.absolute {
		reason = fmt.Sprintf("%.1f ms %s (%+.1f to %+.1f ms)", math.Abs(estimate), direction, from, to)
	}
	switch {
	case low > g.limit:
		return Fail, reason
	case high <= g.limit:
		return Pass, reason
	default:
		return Inconclusive, reason + ", which straddles the limit"
	}
}
