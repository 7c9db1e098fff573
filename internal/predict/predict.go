package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/internal/backstage"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/internal/predict/modelsize"
	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

// Result is what "tokentape predict --json" prints. None of its figures was measured.
type Result struct {
	V         int  `json:"v"`
	Predicted bool `json:"predicted"`

	Answer    *Answer      `json:"answer"`
	Scenarios []*Scenario  `json:"scenarios"`
	Enough    *Enough      `json:"enough_cache"`
	Profile   *fit.Profile `json:"profile"`
	// Settings says where each of the first scenario's came from.
	Settings fit.Settings `json:"settings"`
	// LeftOut names what the deployment has and the model has not.
	LeftOut []string `json:"left_out"`
	// Unpinned says which costs the timings leave open, and which replay would settle them.
	Unpinned []string `json:"unpinned"`
	Warnings []string `json:"warnings"`

	curves curves
}

// question is one prediction under way.
type question struct {
	Options
	*calibration
	workload         *replay.Workload
	model            *modelsize.Model
	caches, offloads []int
	result           *Result
}

// Predict answers a question. The same options give the same result, on any number of cores.
func Predict(ctx context.Context, o Options) (*Result, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	q := &question{Options: o, result: &Result{V: 1, Predicted: true, LeftOut: []string{}, Unpinned: []string{}, Warnings: []string{}}}
	err := q.readSizes()
	if err != nil {
		return nil, err
	}
	if q.workload, err = replay.Load(ctx, o.loads()[0]); err != nil {
		return nil, err
	}
	defer q.workload.Close()
	for _, stage := range []struct {
		doing string
		do    func(context.Context) error
	}{
		{"fitting to the timings", q.calibrate}, {"playing the scenarios", q.playAll},
		{"searching for the replicas needed", q.answer}, {"working out the charts", q.drawCurves},
	} {
		stop := progress.New(o.Replay.Log).Follow(func() string { return stage.doing })
		err := stage.do(ctx)
		if stop(); err != nil {
			return nil, err
		}
	}
	q.addWarnings()
	return q.result, nil
}

func (q *question) readSizes() (err error) {
	if q.ModelConfig != "" {
		if q.model, err = modelsize.Read(q.ModelConfig); err != nil {
			return err
		}
	}
	inTokens := func(flag string, sizes []modelsize.Size) (list []int) {
		for _, size := range sizes {
			tokens, bad := size.In(q.model)
			if list = append(list, tokens); bad != nil {
				err = fmt.Errorf("%s: %w", flag, bad)
			}
			if size.Bytes > 0 && bad == nil {
				include(&q.result.Warnings, q.model.Assumed...)
			}
		}
		return list
	}
	q.caches, q.offloads = inTokens("--cache-tokens", q.CacheSizes), inTokens("--offload-tokens", q.OffloadSizes)
	return err
}

func flagged(values ...int) (hints []fit.Setting) {
	for _, value := range values {
		if value > 0 {
			hints = append(hints, fit.Setting{Value: value, From: fit.FromFlag})
		}
	}
	return hints
}

func (q *question) calibrate(ctx context.Context) (err error) {
	c := &calibrator{cacheOnly: q.CacheOnly, sized: len(q.caches) > 0}
	c.hints = fit.Hints{CacheTokens: flagged(q.caches...), BlockSize: flagged(q.Replay.BlockSize), MaxSeqs: flagged(q.MaxSeqs...), BatchedTokens: flagged(q.BatchedTokens...)}
	if q.calibration, err = c.calibrate(ctx, q.Basis, q.workload, q.Replay); err != nil {
		return err
	}
	if q.CacheOnly {
		q.profile = nil
	} else if q.profile == nil && len(q.Replay.SLO) > 0 {
		return errors.New("--slo needs timings, and in the trace " + fit.ErrTooFew.Error() + "; replay some of it, and pass the run to --calibrate")
	}
	settings := q.settings
	for setting, given := range map[*fit.Setting][]int{
		&settings.CacheTokens: q.caches, &settings.MaxSeqs: q.MaxSeqs, &settings.BatchedTokens: q.BatchedTokens,
	} {
		if len(given) > 0 {
			*setting = fit.Setting{Value: given[0], From: fit.FromFlag}
		}
	}
	settings.BlockSize = append(flagged(q.Replay.BlockSize), settings.BlockSize)[0]
	q.result.Profile, q.result.Settings = q.profile, settings
	return nil
}

// servers lists every kind of replica that is asked about, under one routing.
func (q *question) servers(routing string) (list []engine.Deployment) {
	s := q.result.Settings
	for _, cache := range orElse(q.caches, s.CacheTokens.Value) {
		for _, offload := range orElse(q.offloads, 0) {
			for _, seqs := range orElse(q.MaxSeqs, s.MaxSeqs.Value) {
				for _, batched := range orElse(q.BatchedTokens, s.BatchedTokens.Value) {
					limits := engine.Limits{CacheTokens: cache, BlockSize: s.BlockSize.Value, MaxSeqs: seqs, BatchedTokens: batched}
					list = append(list, engine.Deployment{Routing: routing, Seed: q.Replay.Seed, Limits: limits, OffloadTokens: offload})
				}
			}
		}
	}
	return list
}

func (q *question) deployments() (list []engine.Deployment) {
	usual := max(1, q.replicas, q.namedReplicas())
	if _, replayed, _ := schedule.ParseReplicas(q.Replay.Replicas); q.Replay.Replicas != "" {
		usual = min(int(replayed), MostReplicas)
	}
	for _, fleet := range orElse(q.Fleets, usual) {
		for _, routing := range orElse(q.Routings, cachemodel.RoundRobin) {
			for _, d := range q.servers(routing) {
				d.Fleet = fleet
				list = append(list, d)
			}
		}
	}
	return list
}

// namedReplicas counts those that the trace's router named.
func (q *question) namedReplicas() int {
	w, _ := backstage.Recorded(q.workload)
	return min(w.Replicas(), MostReplicas)
}

// onEveryCore calls a function with each number below n.
func onEveryCore(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

func (q *question) playAll(ctx context.Context) error {
	var loads []func() (*traffic, error)
	for _, cfg := range q.loads() {
		loads = append(loads, sync.OnceValues(func() (*traffic, error) { return newTraffic(ctx, q.workload, cfg) }))
	}
	r, deployments := q.result, q.deployments()
	r.Scenarios = make([]*Scenario, len(loads)*len(deployments))
	err := onEveryCore(ctx, len(r.Scenarios), func(ctx context.Context, i int) error {
		t, err := loads[i/len(deployments)]()
		if err == nil {
			r.Scenarios[i], err = t.scenario(ctx, deployments[i%len(deployments)], q.profile)
		}
		return err
	})
	if err != nil {
		return err
	}
	first := r.Scenarios[0]
	for _, v := range cmp.Or(first.Objectives, &result.Objectives{}).Each {
		if v.Covered == 0 {
			return fmt.Errorf("the objective %s covers no request; check its class or model, and that the requests are streamed", v.Objective)
		}
	}
	r.Enough, err = first.traffic.enough(ctx, deployments[0], r.Scenarios)
	return err
}

// steadyShare is how far a cached share may move with the timings and still stand as one number.
const steadyShare = 0.02

func goesByLoad(s *Scenario) bool {
	return s.Fleet > 1 && (s.Routing == cachemodel.LeastLoaded || s.Routing == cachemodel.ByPrefix)
}

func (q *question) addWarnings() {
	r, first := q.result, q.result.Scenarios[0]
	warn := func(format string, args ...any) { include(&r.Warnings, fmt.Sprintf(format, args...)) }
	if p := q.profile; p != nil {
		if p.Poor {
			warn("the fit is poor, so the latencies are rough guesses and no objective is judged. Other load, several replicas behind one address, " +
				"or a noisy machine can cause that. For clean timings, pass --calibrate with a run against one replica that has no other traffic")
		} else if p.Error.PoorPace() {
			warn("the fit is poor in TPOT, so TPOT is a rough guess; with an objective on tpot, itl or tok_s, nothing is judged")
		}
		if s := slices.MaxFunc(r.shown(), func(a, b *Scenario) int { return cmp.Compare(a.swing(), b.swing()) }); s.swing() > steadyShare {
			warn("the cached share depends on which requests overlap, and a replay's will vary too: for %s, it is %s to %s within the range of the timings",
				r.label(s), words.Percent(new(slices.Min(s.shares))), words.Percent(new(slices.Max(s.shares))))
		}
		if p.Simulated {
			warn("the timings are the simulator's, and say nothing about real hardware")
		}
		beyond := func(s *Scenario) bool { return s.demand.Work.MeanDecodes() > 1.2*p.Fitted.MostLoad }
		if r.Settings.MaxSeqs.From == fit.FromDefault && slices.ContainsFunc(r.shown(), beyond) {
			warn("a replica is taken to run up to %d requests at once; a lower limit would not show at the measured load, so pass --max-num-seqs if it has one", r.Settings.MaxSeqs.Value)
		}
		include(&r.Warnings, p.Warnings...)
		include(&r.Unpinned, p.Unpinned(q.Traces)...)
	} else if !q.CacheOnly {
		warn("only the cache is predicted, since in the trace %v; for latencies, replay some of it and pass the run to --calibrate", fit.ErrTooFew)
	}
	if q.profile == nil && slices.ContainsFunc(r.Scenarios, goesByLoad) {
		warn("without timings no requests overlap, so least-loaded and prefix routing see no load, and a real router's cached share can be several points off; pass --calibrate, without --cache-only, to allow for it")
	}
	if r.Settings.CacheTokens.From == fit.FromDefault {
		warn("the KV cache's size is unknown, so nothing is evicted and no request waits for room; pass --cache-tokens with the size that vLLM logs at its start")
	}
	if q.Replay.Cache == plan.CacheKeep {
		warn("what a server's cache holds is unknown, so --cache keep starts from an empty one")
	}
	include(&r.Warnings, first.traffic.Warnings...)
	longest, _ := first.traffic.sizes()
	if slices.ContainsFunc(r.Scenarios, func(s *Scenario) bool { return *cmp.Or(s.CacheTokens, &longest) < longest }) {
		warn("the longest request has %s tokens, which is more than a replica's cache; vLLM would refuse it, and the model serves it alone; --context-length leaves it out", words.Count(longest))
	}
	if slices.ContainsFunc(r.Scenarios, func(s *Scenario) bool {
		return s.OffloadTokens > 0 && s.OffloadTokens <= *cmp.Or(s.CacheTokens, &s.OffloadTokens)
	}) {
		warn("the CPU tier holds copies of what the GPU holds, so it adds little unless it is the larger")
	}
	include(&r.LeftOut, q.leftOut...)
	if q.model != nil {
		include(&r.LeftOut, q.model.LeftOut...)
	}
}
