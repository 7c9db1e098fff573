package replay

import (
	"context"

	"github.com/tokentape/tokentape/internal/backstage"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

func init() {
	backstage.ScriptOf = func(ctx context.Context, cfg any) (*backstage.Script, error) { return script(ctx, cfg.(Config)) }
	backstage.Recorded = func(loaded any) (*workload.Workload, bool) {
		w := loaded.(*Workload)
		return w.loaded, !w.trace.Damaged()
	}
}

func script(ctx context.Context, cfg Config) (*backstage.Script, error) {
	cfg.Log, cfg.LogWarning = nil, nil
	if err := cfg.checkOffline(ctx); err != nil {
		return nil, err
	}
	s, err := newSelection(ctx, cfg.withDefaults())
	if err != nil {
		return nil, err
	}
	target := plan.Target{Context: cfg.ContextLength, Salting: workload.SaltField}
	return &backstage.Script{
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
