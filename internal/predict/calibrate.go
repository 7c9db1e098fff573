package predict

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/backstage"
	"github.com/tokentape/tokentape/internal/explain"
	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay"
)

// calibration is what is known of one replica.
type calibration struct {
	profile  *fit.Profile // nil without timings
	settings fit.Settings
	leftOut  []string
	replicas int // that served the trace itself; zero if that is unknown
}

// calibrator gathers timings. Its hints begin as what the flags say.
type calibrator struct {
	timings
	cacheOnly bool
	sized     bool // the cache's size is given, and need not be worked out
}

// calibrate reads a profile, or fits one. A trace without timings of its own is no error.
func (c *calibrator) calibrate(ctx context.Context, b Basis, w *replay.Workload, cfg replay.Config) (*calibration, error) {
	if b.Profile != "" {
		profile, err := fit.Read(ctx, b.Profile)
		if err != nil {
			return nil, err
		}
		return &calibration{profile: profile, settings: profile.Settings, leftOut: profile.LeftOut}, nil
	}
	const advice = "; pass --calibrate with a whole capture or a run, or --cache-only"
	for _, name := range b.Calibrate {
		if err := c.add(ctx, name, cfg); err != nil {
			return nil, fmt.Errorf("cannot calibrate on %s: %w", name, err)
		}
	}
	own := len(b.Calibrate) == 0
	if own {
		if err := c.addLoaded(ctx, w, schedule.Filter{OnlyModels: cfg.OnlyModels, OnlySources: cfg.OnlySources}); err != nil {
			return nil, fmt.Errorf("cannot fit to the trace's own timings: %w%s", err, advice)
		}
	}

	known, err := c.fit(ctx)
	recorded, _, _ := schedule.ParseReplicas(cfg.Replicas)
	switch {
	case errors.Is(err, fit.ErrTooFew) && (own || c.cacheOnly):
		return &calibration{settings: c.hints.Likeliest(), leftOut: c.leftOut}, nil
	case err != nil:
		return nil, fmt.Errorf("cannot calibrate: %w", err)
	case !own:
		known.replicas = 0
	case int(recorded) > known.replicas:
		return nil, fmt.Errorf("the trace was recorded on %g replicas, and does not say which served each request: capture with --replica-header%s", recorded, advice)
	}
	return known, nil
}

func (c *calibrator) add(ctx context.Context, name string, cfg replay.Config) error {
	isRun := rundir.Exists(name) || rundir.IsSearch(rundir.Dir(name))
	if storage.IsRemote(name) {
		isRun, _ = storage.Exists(ctx, storage.Join(rundir.Dir(name), rundir.RecordFile)) // opening the trace says what is wrong
	}
	if isRun {
		return c.addRun(ctx, name)
	}
	w, err := replay.Load(ctx, replay.Config{Traces: []string{name}, SkipBad: cfg.SkipBad, Stdin: cfg.Stdin})
	if err != nil {
		return err
	}
	defer w.Close()
	return c.addLoaded(ctx, w, schedule.Filter{})
}

func (c *calibrator) addLoaded(ctx context.Context, loaded *replay.Workload, servers schedule.Filter) error {
	w, isWhole := backstage.Recorded(loaded)
	c.noteCache(w.Recording())
	if err := c.noteMisses(ctx, w); err != nil || c.cacheOnly {
		return err
	}
	if !isWhole {
		c.warnf("damaged records were left out of the calibration, so their load is missing from the fit")
	}
	return c.addTrace(w, servers)
}

func (c *calibrator) noteMisses(ctx context.Context, w *workload.Workload) error {
	if c.sized || w.Recording().Hits == 0 {
		return nil
	}
	tokens, err := explain.CacheSize(ctx, w)
	if tokens > 0 {
		c.hints.CacheTokens = append(c.hints.CacheTokens, fit.Setting{Value: roundSize(float64(tokens)), From: fit.FromMisses})
	}
	return err
}

// unlike is by how much a replica's times may differ from the model's without a warning.
const unlike = 0.1

func (t *timings) fit(ctx context.Context) (*calibration, error) {
	p, err := fit.Fit(ctx, t.bySource, t.hints)
	if err != nil {
		return nil, err
	}
	served := t.bySource
	if len(t.joined) < len(t.bySource) {
		joined, err := fit.Fit(ctx, t.joined, t.hints)
		if err != nil {
			return nil, err
		}
		if !joined.Poor && joined.Error.Typical < p.Error.Typical {
			p, served = joined, t.joined
			t.warnf("the timings fit best if the proxies stood before the same servers, and are taken so")
		}
	}
	var odd []string
	for name, times := range p.Replicas {
		if math.Abs(times-1) > unlike && len(p.Replicas) > 1 {
			odd = append(odd, fmt.Sprintf("%s takes %.2f times as long", name, times))
		}
	}
	if slices.Sort(odd); len(odd) > 0 {
		t.warnf("the replicas are not alike, and the fit is of all together: %s; for one alone, calibrate on its own trace or on a run against it", words.List(odd))
	}
	if len(t.models) > 1 {
		t.warnf("the calibration has %d models, and is fitted as if one engine served them all; if not, calibrate on a trace that convert has cut with --only-model", len(t.models))
	}
	p.Models, p.Simulated = append([]string{}, t.models...), t.simulated
	p.LeftOut, p.Warnings = append([]string{}, t.leftOut...), append([]string{}, t.warnings...)
	return &calibration{profile: p, settings: p.Settings, leftOut: t.leftOut, replicas: len(served)}, nil
}
