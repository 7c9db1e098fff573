package compare

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

// queue models a server that prefills one prompt at a time. Neighbours are slow
// together, since they wait for each other and the server's speed drifts.
type queue struct {
	requests    int
	utilization float64
	noise       float64 // of each prefill; the drift is a third of it
	workload    uint64  // the seed of arrivals and prompts
}

// rows is one run, in which every latency is stretched by a factor.
func (q queue) rows(seed uint64, factor float64) []*result.Row {
	const meanPrefill, memory = 100.0, 0.9
	jitter, drift := q.noise, q.noise/3
	work, noise := rand.New(rand.NewPCG(q.workload, 0)), rand.New(rand.NewPCG(q.workload, seed))
	rows := make([]*result.Row, q.requests)
	at, free, pace := 0.0, 0.0, drift*noise.NormFloat64()
	for i := range rows {
		at += work.ExpFloat64() * meanPrefill / q.utilization
		pace = memory*pace + drift*math.Sqrt(1-memory*memory)*noise.NormFloat64()
		free = max(free, at) + meanPrefill*math.Exp(0.6*work.NormFloat64()-0.18+pace+jitter*noise.NormFloat64())
		ttft := factor * (free - at)
		rows[i] = &result.Row{
			ID: uuid.UUID{byte(i), byte(i >> 8)}, Result: result.Completed, Stream: true,
			Scheduled: at, Sent: new(at), TTFT: &ttft, E2E: new(ttft + 50),
		}
	}
	return rows
}

// trial judges one figure as Compare does, without paying for the others.
func trial(gate Gate, base, next []*result.Row) (string, Change) {
	pairs, tally := pairUp(&Side{Record: &result.Record{}, Rows: rowtable.New(base...)}, &Side{Record: &result.Record{}, Rows: rowtable.New(next...)})
	r := &Result{Base: Overview{Repeats: 1}, New: Overview{Repeats: 1}, Paired: true, tally: tally}
	r.Changes = []Change{r.change(gate.Figure, gather(gate.Figure, pairs))}
	r.judge([]Gate{gate})
	return r.Verdict, r.Changes[0]
}

// tally is what came of some trials, each of an equal deployment and a 25% slower one.
type tally struct {
	equal, slower map[string]int
	covered       float64 // the share of intervals that held the true change
}

func trials(t *testing.T, n uint64, q queue, gate string) tally {
	g, got := gates(t, gate)[0], tally{equal: map[string]int{}, slower: map[string]int{}}
	for q.workload = range n {
		for i, verdicts := range []map[string]int{got.equal, got.slower} {
			truth := 0.25 * float64(i)
			verdict, c := trial(g, q.rows(uint64(2*i+1), 1), q.rows(uint64(2*i+2), 1+truth))
			if verdicts[verdict]++; *c.Low <= truth && truth <= *c.High {
				got.covered += 0.5 / float64(n)
			}
		}
	}
	t.Logf("%s: equal %v, slower %v; %.0f%% of intervals held the truth", gate, got.equal, got.slower, 100*got.covered)
	return got
}

func TestEqualDeploymentsPassAndASlowdownFails(t *testing.T) {
	t.Parallel()
	for _, gate := range []string{"ttft.p95>10%", "ttft.p50>10%"} {
		got := trials(t, 40, queue{requests: 1000, utilization: 0.5, noise: 0.05}, gate)
		if min(got.equal[Pass], got.slower[Fail]) < 38 {
			t.Error("want each at least 19 times in 20")
		}
		if got.covered < confidence-0.05 || got.covered > 0.99 {
			t.Errorf("the intervals claim %.0f%%", 100*confidence)
		}
	}
}

// Here p95 differs by some 9% between equal runs, which no method can tell from the limit.
func TestANoisyServerNearSaturationGetsNoWrongVerdict(t *testing.T) {
	t.Parallel()
	got := trials(t, 40, queue{requests: 1000, utilization: 0.7, noise: 0.1}, "ttft.p95>10%")
	if max(got.equal[Fail], got.slower[Pass]) > 2 || got.covered < confidence-0.1 {
		t.Error("want a wrong verdict at most once in 20, and intervals that still hold")
	}
}
