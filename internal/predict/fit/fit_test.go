package fit

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/predict/engine"
)

var gpu = engine.Costs{Step: 8, Token: 0.03, Context: 1e-4, Attention: 1e-6, Outside: 5, Overlap: true, Ahead: true}

// served plays requests of varied lengths, some of them partly cached, at so many a second.
func served(t *testing.T, costs engine.Costs, seats int, rate float64, seed uint64) Replica {
	random, w, at := rand.New(rand.NewPCG(seed, 1)), &window{}, 0.0
	for range 240 {
		at += 1000 * random.ExpFloat64() / rate
		prompt := 100 + random.Int32N(2000)
		w.add(Request{Sent: at, First: at, Prompt: prompt, Cached: prompt / 2 * random.Int32N(2), Output: 5 + random.Int32N(40), Replies: 1, Timed: true}, 0, scored{})
	}
	d := engine.Deployment{Fleet: 1, Routing: cachemodel.RoundRobin, Limits: engine.Limits{BlockSize: 16, MaxSeqs: seats, BatchedTokens: 2048}}
	_, err := engine.Run(t.Context(), &w.traffic, d, engine.Timing{Costs: costs}, func(o *engine.Outcome) {
		w.requests[o.Job].First, w.requests[o.Job].End = o.First+random.Float64(), o.End+1
	})
	if err != nil {
		t.Fatal(err)
	}
	return Replica{Requests: w.requests}
}

func mustFit(t *testing.T, replicas ...Replica) *Profile {
	t.Helper()
	p, err := Fit(t.Context(), replicas, Hints{})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAFitFindsTheCostsAndTheirForm(t *testing.T) {
	cpu := engine.Costs{Step: 20, Token: 0.2, Sequence: 2, Context: 1e-3, Outside: 8}
	for name, c := range map[string]struct {
		costs    engine.Costs
		seats    int
		rate     float64
		streamed bool
	}{"GPU": {gpu, 256, 10, true}, "CPU": {cpu, 256, 1.5, true}, "few seats": {gpu, 4, 10, true}, "not streamed": {gpu, 256, 10, false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			replica := served(t, c.costs, c.seats, c.rate, 1)
			for i := range replica.Requests {
				if r := &replica.Requests[i]; !c.streamed {
					r.First = r.Sent
				}
			}
			p := mustFit(t, replica)
			for _, batch := range []engine.Batch{{Decodes: 3, Context: 3000}, {Prompt: 1500, Pairs: 1500 * 750, Decodes: 3, Context: 3000}} {
				if got, want := p.Costs.Of(batch), c.costs.Of(batch); math.Abs(got/want-1) > 0.08 {
					t.Errorf("%+v takes %.1f ms, want %.1f", batch, got, want)
				}
			}
			if p.Poor || p.Error.Typical > 0.03 || p.Settings.MaxSeqs.Value != c.seats || c.streamed && p.Costs.Overlap != c.costs.Overlap {
				t.Errorf("got %+v with %+v, off by %+v", p.Costs, p.Settings, p.Error)
			}
			if advice := strings.Join(p.Unpinned("replay"), " "); strings.Contains(advice, "streamed") == c.streamed || !strings.Contains(advice, "no prompt was longer") {
				t.Errorf("the advice is %q", advice)
			}
		})
	}
}

func TestLoadThatTheTimingsHideMakesAPoorFitWithWideRanges(t *testing.T) {
	t.Parallel()
	replica, random := served(t, gpu, 256, 4, 1), rand.New(rand.NewPCG(1, 2))
	for i := range replica.Requests {
		r, slower := &replica.Requests[i], math.Exp(random.NormFloat64())
		r.First, r.End = r.Sent+slower*(r.First-r.Sent), r.Sent+slower*(r.End-r.Sent)
	}
	p := mustFit(t, replica)
	if span := p.Range("e2e_ms.p50", 100, nil); !p.Poor || span[1] < 3*span[0] {
		t.Errorf("off by %+v, with the range %v", p.Error, span)
	}
}

func TestEachReplicaIsPlayedAloneAndASlowOneShows(t *testing.T) {
	t.Parallel()
	usual, slow := served(t, gpu, 256, 6, 1), served(t, gpu.Times(1.3), 256, 6, 2)
	usual.Name, slow.Name = "usual", "slow"
	times := mustFit(t, usual, slow).Replicas
	if ratio := times["slow"] / times["usual"]; ratio < 1.25 || ratio > 1.5 {
		t.Errorf("got %v", times)
	}
}

func TestBoundsWidenAwayFromTheCalibration(t *testing.T) {
	p := &Profile{Costs: gpu, Fitted: Extent{LeastLoad: 2, MostLoad: 4, LongestPrompt: 1000, LongestComputed: 1000, LongestReply: 100}}
	spread := func(decodes float64, prompt int) (float64, int) {
		d := Demand{Work: engine.Work{Decoding: engine.Steps{Count: 1, Sum: engine.Batch{Decodes: decodes}}}, Prompt: prompt, Computed: prompt, Reply: 50}
		quick, slow := p.Bounds(d)
		ways, _ := p.Beyond(d)
		return slow.Step / quick.Step, len(ways)
	}
	near, none := spread(3, 900)
	far, both := spread(64, 30000)
	if near <= 1 || far < 1.15*near || none != 0 || both != 2 {
		t.Errorf("near: %.2f in %d ways; far: %.2f in %d", near, none, far, both)
	}
}

func TestAFewRequestsAreNotFitted(t *testing.T) {
	replica := served(t, gpu, 256, 1, 1)
	replica.Requests = replica.Requests[:FewestRequests-1]
	if _, err := Fit(t.Context(), []Replica{replica}, Hints{}); !errors.Is(err, ErrTooFew) {
		t.Errorf("got %v", err)
	}
}

func TestFlagsThatAskWhatIfLeaveTheFitAlone(t *testing.T) {
	t.Parallel()
	replica := served(t, gpu, 256, 3, 1)
	asked, err := Fit(t.Context(), []Replica{replica}, Hints{BatchedTokens: []Setting{{256, FromFlag}}, MaxSeqs: []Setting{{32, FromFlag}, {64, FromFlag}}})
	if plain := mustFit(t, replica); err != nil || asked.Costs != plain.Costs || asked.Settings != plain.Settings {
		t.Errorf("got %+v with %+v, want %+v with %+v; %v", asked.Costs, asked.Settings, plain.Costs, plain.Settings, err)
	}
}

func TestALimitIsFoundAlthoughUnstreamedRequestsHideIt(t *testing.T) {
	t.Parallel()
	replica := served(t, gpu, 6, 13, 1)
	for i := 0; i < len(replica.Requests); i += 2 {
		replica.Requests[i].First = replica.Requests[i].Sent
	}
	if p := mustFit(t, replica); p.Settings.MaxSeqs.Value != 6 || p.Poor {
		t.Errorf("got %+v, off by %+v", p.Settings, p.Error)
	}
}
