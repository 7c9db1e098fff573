package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
)

// plain takes 10 ms for a step, and one more for every ten prompt tokens.
var plain = Costs{Step: 10, Token: 0.1}

func roomy() Deployment {
	return Deployment{Fleet: 1, Routing: cachemodel.RoundRobin, Limits: Limits{BlockSize: 10, MaxSeqs: 100, BatchedTokens: 1000}}
}

// add sends a prompt that is shared by all with the same name.
func (t *Traffic) add(due float64, name uint64, prompt, output int32) {
	tip := t.Prompts.Add(cachemodel.Prompt{{Key: mix.Of(name), End: int(prompt)}})
	t.Jobs = append(t.Jobs, Job{Due: due, Prompt: tip, Tokens: prompt, Output: output, Replies: 1})
}

func outcomes(t *testing.T, traffic *Traffic, d Deployment, costs Costs) (all []Outcome, work Work) {
	t.Helper()
	all = make([]Outcome, len(traffic.Jobs))
	work, err := Run(t.Context(), traffic, d, Timing{Costs: costs, Gaps: true}, func(o *Outcome) { all[o.Job] = *o })
	if err != nil {
		t.Fatal(err)
	}
	return all, work
}

func TestTimesThatCanBeWorkedOutByHand(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Traffic, *Deployment, *Costs)
		want   []float64 // each request's first token and end
	}{
		// 30 for the first prompt; at 40 the second joins a step of 20.
		"a prompt delays the others' tokens": {func(*Traffic, *Deployment, *Costs) {}, []float64{30, 70, 60, 70}},
		"a step is chosen ahead":             {func(_ *Traffic, _ *Deployment, c *Costs) { c.Ahead = true }, []float64{30, 70, 70, 80}},
		"arithmetic hides in the step":       {func(_ *Traffic, _ *Deployment, c *Costs) { c.Overlap = true }, []float64{20, 50.1, 50.1, 60.1}},
		"one seat":                           {func(_ *Traffic, d *Deployment, _ *Costs) { d.MaxSeqs = 1 }, []float64{30, 60, 80, 90}},
		"no room for both":                   {func(_ *Traffic, d *Deployment, _ *Costs) { d.CacheTokens = 290 }, []float64{30, 60, 80, 90}},
		"prompts come in chunks":             {func(_ *Traffic, d *Deployment, _ *Costs) { d.BatchedTokens = 150 }, []float64{40, 80, 60, 70}},
		"a replica each":                     {func(_ *Traffic, d *Deployment, _ *Costs) { d.Fleet = 2 }, []float64{30, 60, 55, 65}},
		"a cap":                              {func(t *Traffic, _ *Deployment, _ *Costs) { t.Cap = 1 }, []float64{30, 60, 80, 90}},
		"a turn waits, and thinks": {func(t *Traffic, _ *Deployment, _ *Costs) {
			t.Jobs[1].Follows, t.Followers = true, map[int][]Follower{0: {{Job: 1, Think: 5}}}
		}, []float64{30, 60, 85, 95}},
		"a hit is not computed": {func(t *Traffic, _ *Deployment, _ *Costs) {
			t.Jobs[1].Prompt, t.Jobs[1].Tokens = t.Jobs[0].Prompt, 200
		}, []float64{30, 61, 51, 61}},
		"a client that leaves frees its seat": {func(t *Traffic, d *Deployment, _ *Costs) { t.Jobs[0].GiveUp, d.MaxSeqs = 38, 1 }, []float64{30, 40, 60, 70}},
	} {
		traffic, d, costs := &Traffic{}, roomy(), plain
		traffic.add(0, 1, 200, 4)
		traffic.add(35, 2, 100, 2)
		c.change(traffic, &d, &costs)
		all, _ := outcomes(t, traffic, d, costs)
		got := []float64{all[0].First, all[0].End, all[1].First, all[1].End}
		if !slices.EqualFunc(got, c.want, func(a, b float64) bool { return math.Abs(a-b) < 1e-6 }) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestTheNewestIsPreemptedWhenMemoryRunsOut(t *testing.T) {
	traffic, d := &Traffic{}, roomy()
	traffic.add(0, 1, 100, 100)
	traffic.add(0, 2, 100, 100)
	d.CacheTokens = 300
	all, work := outcomes(t, traffic, d, plain)
	// It has 150 tokens by then, and the older request goes on to evict the last 50.
	if work.Preemptions != 1 || all[0].End != 1020 || work.Mixed.Sum.Prompt != 200+51 || slices.Max(all[1].Gaps) < 490 {
		t.Errorf("%+v; the older ended at %v, and the newer's longest gap is %v", work, all[0].End, slices.Max(all[1].Gaps))
	}
}

func TestEveryRequestEndsWithItsOwnTokensWhateverTheLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		traffic, due := &Traffic{Cap: random.IntN(3) * 4}, 0.0
		for range 40 {
			due += random.Float64() * 40
			size := random.Int32N(6)
			traffic.add(due, uint64(size)+10*random.Uint64N(3), 1+size*70, 1+random.Int32N(60))
		}
		d := Deployment{Fleet: 1 + random.IntN(3), Routing: cachemodel.Routings[random.IntN(len(cachemodel.Routings))], OffloadTokens: random.IntN(2) * 2000}
		d.Limits = Limits{CacheTokens: random.IntN(900), BlockSize: 1 + random.IntN(32), MaxSeqs: 1 + random.IntN(20), BatchedTokens: 1 + random.IntN(400)}
		costs := Costs{Step: 5, Token: 0.05, Context: 0.001, OutsideToken: 0.01, Overlap: random.IntN(2) == 0, Ahead: random.IntN(2) == 0}
		all, _ := outcomes(t, traffic, d, costs)
		for i, o := range all {
			job, sum := traffic.Jobs[i], 0.0
			for _, gap := range o.Gaps {
				sum += float64(gap)
			}
			if o.Sent < job.Due || o.First < o.Sent+costs.Step || len(o.Gaps) != int(job.Output)-1 || math.Abs(o.First+sum-o.End) > 0.01 || o.Cached >= int(job.Tokens) {
				t.Fatalf("%+v on %+v: %+v", job, d, o)
			}
		}
	}
}
