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
	"github.com/tokentape/tokentape/internal/render/words"
)

// Gate says how much worse a figure may get: "ttft.p95>10%", "cold:ttft.p50>50ms"
// or "errors>1%".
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

var gateForm = regexp.MustCompile(`^(?:(cold|partial|warm):)?([a-z0-9_]+)(?:\.([a-z0-9.]+))?\s*([<>])=?\s*([-+]?)(\S+)$`)

// ParseGate reads a gate.
func ParseGate(text string) (Gate, error) {
	text = strings.TrimSpace(text)
	fail := func(advice string) (Gate, error) { return Gate{}, errors.New(advice) }
	m := gateForm.FindStringSubmatch(text)
	if m == nil {
		return fail("write it like 'ttft.p95>10%', in quotes")
	}
	g := Gate{Figure: Figure{Metric: m[2], Statistic: m[3], Cache: m[1]}, text: text}
	timings, counts := []string{"ttft", "tpot", "itl", "e2e", "tok_s", "wait"}, append([]string{gateErrors, gateSkips}, replyChanges...)
	percentile, isStatistic := stats.ParseStatistic(g.Statistic)
	switch timed := slices.Contains(timings, g.Metric); {
	case !timed && !slices.Contains(counts, g.Metric):
		return fail("the metrics are " + strings.Join(slices.Concat(timings, counts), ", "))
	case timed && (!isStatistic || percentile == 0 || percentile == 100):
		return fail("give a percentile or the mean, such as " + g.Metric + ".p95")
	case !timed && g.Statistic+g.Cache != "":
		return fail("write it like '" + g.Metric + ">1%'")
	case g.Metric != "tok_s" && (m[4] == "<" || m[5] == "-"):
		return fail("a gate names the change that fails, so write it with >, like 'ttft.p95>10%'")
	}

	number, percent := strings.CutSuffix(m[6], "%")
	share, err := strconv.ParseFloat(number, 64)
	if err == nil && (percent || share == 0) && share >= 0 && !math.IsInf(share, 0) {
		g.limit = share / 100
		return g, nil
	}
	if d, err := time.ParseDuration(m[6]); err == nil && g.Statistic != "" && g.Metric != "tok_s" {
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
	gates = slices.Clone(gates)
	for _, metric := range []string{gateErrors, gateSkips} {
		if !slices.ContainsFunc(gates, func(g Gate) bool { return g.Metric == metric }) {
			gates = append(gates, Gate{Figure: Figure{Metric: metric}, text: metric + ">0%"})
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
		if verdict == Fail || r.Verdict == Pass {
			r.Verdict = verdict
		}
	}
}

func (r *Result) test(g Gate) (verdict, reason string) {
	if slices.Contains(replyChanges, g.Metric) {
		return r.testReplies(g)
	}
	if g.Statistic == "" {
		n, what := r.NewFailures, "fail"
		if g.Metric == gateSkips {
			n, what = r.NewSkips, "are skipped"
		}
		if verdict = Pass; float64(n) > g.limit*float64(r.baseCompleted) {
			verdict = Fail
		}
		return verdict, fmt.Sprintf("%d of the %d requests that had completed now %s", n, r.baseCompleted, what)
	}

	i := slices.IndexFunc(r.Changes, func(c Change) bool { return c.Figure == g.Figure })
	if i < 0 {
		return Inconclusive, "no request has this figure on both sides"
	}
	estimate, low, high := r.Changes[i].Worse(g.absolute)
	if low == nil {
		return Inconclusive, fmt.Sprintf("an interval at %s needs more than %s; replay more of the trace", g.Statistic, words.Some(r.Changes[i].Pairs, "request"))
	}
	return g.decide(*estimate, *low, *high)
}

const narrowing = "more requests or more repeats (replay --repeat) narrow the interval"

// decide takes a change for the worse and its interval.
func (g Gate) decide(estimate, low, high float64) (verdict, reason string) {
	from, to := low, high
	if g.Metric == "tok_s" {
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
		return Inconclusive, reason + ", which straddles the limit; " + narrowing
	}
}
