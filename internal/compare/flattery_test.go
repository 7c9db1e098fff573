package compare

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

func wantGate(t *testing.T, base, next *Side, gate, verdict, reason string) {
	t.Helper()
	if got := gated(t, base, next, gate).Gates[0]; got.Verdict != verdict || !strings.Contains(got.Reason, reason) {
		t.Errorf("got %+v, want %s and %q", got, verdict, reason)
	}
}

func TestFewUnchangedAnswersProveLittle(t *testing.T) {
	same := func(requests int) *Side {
		s := answering(1, func(int, int, *rundir.Reply) string { return saying("x") })
		s.Replies = s.Replies[:requests]
		return s
	}
	// With none changed, the upper end is 1 - 0.05^(1/n).
	wantGate(t, same(20), same(20), "answers>5%", Inconclusive, "(+0.0% to +13.9%), which straddles the limit; at this share, it takes 59 requests")
	wantGate(t, same(58), same(58), "answers>5%", Inconclusive, "59 requests")
	wantGate(t, same(59), same(59), "answers>5%", Pass, "+5.0%")
	wantGate(t, same(20), same(20), "answers>0%", Pass, "up to 13.9%")
	wantGate(t, same(99), same(99), "tool_calls>5%", Pass, "(0 with a tool call)")
}

func TestAnIntervalOfSharesMissesOnEitherSideAtMostOneTimeInTwenty(t *testing.T) {
	const trials = 1000
	random := rand.New(rand.NewPCG(1, 2))
	for _, truth := range []excess{{0.05, 0, true}, {0.5, 0, true}, {0.1, 0.03, false}, {0.45, 0.4, false}} {
		for _, n := range []int{20, 200} {
			var above, below int
			for range trials {
				seen := excess{oneWay: truth.oneWay}
				for range n {
					if x := random.Float64(); x < truth.worse {
						seen.worse += 1 / float64(n)
					} else if x < truth.worse+truth.better {
						seen.better += 1 / float64(n)
					}
				}
				if low, high := seen.interval(n); math.IsNaN(low+high) || high < truth.worse-truth.better {
					below++
				} else if low > truth.worse-truth.better {
					above++
				}
			}
			if max(above, below) > trials/20 {
				t.Errorf("%+v in %d requests: %d too high and %d too low", truth, n, above, below)
			}
		}
	}
}

// evenly makes requests of 100 ms that are so many milliseconds apart.
func evenly(requests int, apart float64, change func(int, *result.Row)) *Side {
	rows := queue{requests: requests, utilization: 0.1}.rows(1, 1)
	for i, r := range rows {
		r.Scheduled = float64(i) * apart
		r.Sent, r.TTFT, r.E2E, r.OutputTokens = new(r.Scheduled), new(10.0), new(100.0), new(10)
		r.PromptTokens, r.TPOT = new(10), new(10.0)
		if change != nil {
			change(i, r)
		}
	}
	return side(rows)
}

func TestAGateGivesTheNumberOfRequestsThatItNeeds(t *testing.T) {
	for gate, c := range map[string]struct {
		needed int
		says   string
	}{
		"ttft.p95>10%":  {100, "needs at least 100 requests, and has 99"},
		"ttft.p99>10%":  {500, "needs at least 500 requests, and has 499"},
		"ttft.mean>10%": {10, "needs at least 10 requests, and has 9"},
	} {
		short, enough := evenly(c.needed-1, 50, nil), evenly(c.needed, 50, nil)
		wantGate(t, short, short, gate, Inconclusive, c.says)
		wantGate(t, enough, enough, gate, Pass, "")
	}
	instant := evenly(100, 50, func(_ int, r *result.Row) { r.TTFT = new(0.0) })
	wantGate(t, instant, instant, "ttft.p50>10%", Inconclusive, "give the limit as a time")
}

func TestAVerdictFromRequestsSentOneAtATimeSaysSo(t *testing.T) {
	for apart, untested := range map[float64]bool{100: true, 5000: true, 90: false} {
		s := evenly(100, apart, nil)
		r := gated(t, s, s, "ttft.p50>10%")
		if r.Verdict != Pass || r.BatchingUntested != untested || strings.Contains(r.Headline, "batching went untested") != untested {
			t.Errorf("%v ms apart: %s", apart, r.Headline)
		}
	}
}

func TestAGateDoesNotPassOnWhatIsLeft(t *testing.T) {
	whole := evenly(100, 50, nil)
	lumped := evenly(100, 50, func(i int, r *result.Row) {
		if i%2 == 0 {
			r.TPOT = nil
		}
	})
	wantGate(t, whole, lumped, "tpot.p50>10%", Inconclusive, "leaves out 50 of 100")
	wantGate(t, lumped, whole, "tpot.p50>10%", Pass, "")

	broken := evenly(100, 50, func(_ int, r *result.Row) { r.Result = result.Failed })
	wantGate(t, broken, broken, "errors>1%", Inconclusive, "none of the requests had completed")

	curt := evenly(100, 50, func(_ int, r *result.Row) { r.OutputTokens = new(5) })
	if notes := gated(t, whole, curt, "e2e.p50>10%").Notes; !strings.Contains(strings.Join(notes, ""), "unequal work") {
		t.Errorf("notes: %q", notes)
	}
}
