package predict

import (
	"cmp"
	"context"
	"errors"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

// Forecast predicts replays of one workload against one target, and learns from those that are run.
type Forecast struct {
	workload   *replay.Workload
	profile    *fit.Profile
	deployment engine.Deployment
	context    int
	measured   timings // on the target
}

// ErrPoorFit is why timings give no forecast.
var ErrPoorFit = errors.New("the model fits the timings poorly")

// NewForecast needs a Config with a Workload. It returns nil if that has no timings and no others are named.
func NewForecast(ctx context.Context, b Basis, cfg replay.Config) (*Forecast, error) {
	c := &calibrator{sized: true} // by the target
	known, err := c.calibrate(ctx, b, cfg.Workload, cfg)
	switch {
	case err != nil || known.profile == nil:
		return nil, err
	case known.profile.Poor:
		return nil, ErrPoorFit
	}
	_, replayed, _ := schedule.ParseReplicas(cfg.Replicas)
	d := engine.Deployment{Fleet: min(int(replayed), MostReplicas), Routing: cachemodel.RoundRobin, Limits: known.settings.Limits()}
	return &Forecast{workload: cfg.Workload, profile: known.profile, deployment: d}, nil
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

// Learn fits the model again, to the target's own runs so far. It reports whether that gave a good fit.
func (f *Forecast) Learn(ctx context.Context, rows *Rows, record *result.Record) bool {
	if f.deployment.Fleet > 1 {
		return false // a row does not name its replica
	}
	f.measured.addRows(rows, record)
	f.measured.hints.MaxSeqs = append(f.measured.hints.MaxSeqs, flagged(f.deployment.MaxSeqs)...)
	known, err := f.measured.fit(ctx)
	if err != nil || known.profile.Poor {
		return false
	}
	f.profile, f.deployment.Limits = known.profile, known.settings.Limits()
	return true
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
	run, err := t.play(ctx, f.deployment, f.profile.Costs, false)
	return err == nil && run.passes(), len(t.jobs.Jobs), err
}
