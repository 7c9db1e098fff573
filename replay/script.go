package replay

import (
	"context"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

// Script is for tokentape's own commands. It plans a replay of the workload as [DryRun]
// does, with a salt that follows from Config.Seed.
func (w *Workload) Script(ctx context.Context, cfg Config) (*timed.Script, error) {
	cfg.Workload, cfg.Log, cfg.LogWarning = w, nil, nil
	if err := cfg.checkOffline(ctx); err != nil {
		return nil, err
	}
	s, err := newSelection(ctx, cfg.withDefaults())
	if err != nil {
		return nil, err
	}
	target := plan.Target{Context: cfg.ContextLength, Salting: workload.SaltField}
	return &timed.Script{
		Workload: s.workload, Plan: s.newPlan(target, s.schedule, mix.Of(cfg.Seed)|1), Pace: s.cfg.pace(), Scope: s.cfg.primingScope(),
		Contract: result.Contract{Workload: s.workloadContract(), Load: s.cfg.declaredLoad()}, Warnings: s.warnings,
	}, nil
}

// primingScope leaves out what is due after the run's end.
func (c *Config) primingScope() plan.Scope {
	if c.Pacing == pacingCausal {
		return plan.Scope{} // a turn can leave before its recorded time
	}
	return plan.Scope{Until: c.Duration}
}

// Recorded is for tokentape's own commands. It returns the trace as it was recorded, and
// reports whether no damaged record was left out.
func (w *Workload) Recorded() (loaded *workload.Workload, isWhole bool) {
	return w.loaded, !w.trace.Damaged()
}
