package predict

import (
	"cmp"
	"context"
	"strings"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

// Forecast predicts replays of one workload against one target, and learns from those that are run.
type Forecast struct {
	workload   *replay.Workload
	objectives []evaluate.Objective
	profile    *fit.Profile
	deployment engine.Deployment
	context    int
	named      bool    // the user gave the timings
	measured   timings // on the target
}

// NewForecast needs a Config with a Workload. Only timings that the basis names can be at fault:
// without good ones of the trace's own, the forecast is not ready until it has learnt from a run.
func NewForecast(ctx context.Context, b Basis, cfg replay.Config) (*Forecast, error) {
	_, replayed, _ := schedule.ParseReplicas(cfg.Replicas)
	f := &Forecast{workload: cfg.Workload, objectives: parseObjectives(cfg.SLO), deployment: engine.Deployment{
		Fleet: min(int(replayed), MostReplicas), Routing: cachemodel.RoundRobin, Limits: fit.Hints{}.Likeliest().Limits(),
	}}
	c := &calibrator{sized: true} // by the target
	known, err := c.calibrate(ctx, b, cfg.Workload, cfg)
	if err != nil && b.Profile == "" && len(b.Calibrate) == 0 {
		return f, ctx.Err()
	} else if err != nil {
		return nil, err
	}
	f.named = b.Profile != "" || len(b.Calibrate) > 0
	if f.adopt(known) { // the target is likely to be set up alike
		f.measured.hints = fit.Hints{MaxSeqs: flagged(f.deployment.MaxSeqs), BatchedTokens: flagged(f.deployment.BatchedTokens)}
	}
	return f, nil
}

func (f *Forecast) adopt(known *calibration) (isGood bool) {
	if isGood = known.profile != nil && canJudge(known.profile, f.objectives); isGood {
		f.profile, f.deployment.Limits = known.profile, known.settings.Limits()
	}
	return isGood
}

// Ready reports whether there is a good fit to predict from.
func (f *Forecast) Ready() bool { return f != nil && f.profile != nil }

// Cautions are what a reader of its predictions must know.
func (f *Forecast) Cautions() []string {
	switch {
	case f.Ready() && len(f.profile.LeftOut) > 0:
		return []string{"the predictions and their ranges leave out " + strings.Join(f.profile.LeftOut, "; ")}
	case !f.Ready() && f.named:
		return []string{"the model fits the given timings poorly, so the search did not start from them"}
	}
	return nil
}

// Meet takes the target's own settings in place of the calibration's.
func (f *Forecast) Meet(target *result.Deployment) {
	d := &f.deployment
	if target.CacheTokens != nil {
		d.CacheTokens = max(1, *target.CacheTokens/d.Fleet)
	}
	d.BlockSize = *cmp.Or(target.BlockSize, &d.BlockSize)
	d.MaxSeqs = cmp.Or(labelled(target, "max_num_seqs"), d.MaxSeqs)
	d.BatchedTokens = cmp.Or(labelled(target, "max_num_batched_tokens"), d.BatchedTokens)
	f.context = *cmp.Or(target.ContextLength, new(0))
}

// Note keeps the timings of a run against the target.
func (f *Forecast) Note(rows *Rows, record *result.Record) { f.measured.addRows(rows, record) }

// Learn fits the model to the runs that were noted. It reports whether that gave a good fit.
func (f *Forecast) Learn(ctx context.Context) bool {
	if f.deployment.Fleet > 1 {
		return false // a row does not name its replica
	}
	known, err := f.measured.fit(ctx)
	return err == nil && f.adopt(known)
}

func (f *Forecast) traffic(ctx context.Context, cfg replay.Config) (*traffic, error) {
	cfg.ContextLength, cfg.Excerpt = cmp.Or(cfg.ContextLength, f.context), true
	return newTraffic(ctx, f.workload, cfg)
}

// Of predicts a replay.
func (f *Forecast) Of(ctx context.Context, cfg replay.Config) (*Scenario, error) {
	t, err := f.traffic(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return t.scenario(ctx, f.deployment, f.profile)
}

// Passes is the verdict of [Forecast.Of] alone, at less cost. It also tells how many requests are sent.
func (f *Forecast) Passes(ctx context.Context, cfg replay.Config) (passes bool, requests int, err error) {
	t, err := f.traffic(ctx, cfg)
	if err != nil {
		return false, 0, err
	}
	run, err := t.play(ctx, f.deployment, t.likeliest(f.profile), false)
	return err == nil && run.passes(), len(t.jobs.Jobs), err
}
