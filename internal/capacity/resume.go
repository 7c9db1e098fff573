package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/compare"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

// errOtherSearch ends a resumed search before it has changed anything.
var errOtherSearch = errors.New("--resume needs the trace and the flags that the search began with")

// finished returns the record of a step that an earlier try of this search has run to
// its end, or nil. Loads follow from results, so the same flags lead to the same steps.
func (s *searcher) finished(ctx context.Context, cfg replay.Config) (*result.Record, error) {
	if !s.Resume {
		return nil, nil
	}
	if found, err := storage.Exists(ctx, storage.Join(cfg.Out, rundir.RecordFile)); !found || err != nil {
		return nil, err
	}
	record, err := rundir.FetchRecord(ctx, cfg.Out)
	if err != nil || rundir.BrokenOff(record) {
		return nil, err
	}
	planned, err := replay.DryRun(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if names := differences(record, planned, cfg); len(names) > 0 {
		return nil, fmt.Errorf("%w, and %s differs in %s", errOtherSearch, cfg.Out, strings.Join(names, ", "))
	}
	for row, err := range replay.ReadRows(ctx, cfg.Out) {
		if err != nil {
			return nil, err
		}
		cfg.OnRow(row)
	}
	s.log.Printf("already done, in %s", cfg.Out)
	record.Contract.Output.Dir = cfg.Out // the folder may have been moved
	return record, nil
}

// differences names what keeps a saved run from standing for one that is planned.
func differences(saved *result.Record, planned *replay.Preview, cfg replay.Config) []string {
	was := saved.Contract
	now := result.Contract{Workload: planned.Workload, Load: planned.Load, Deployment: was.Deployment}
	if cfg.ResetCache {
		now.Load.Reset = "asked for"
	}
	if saved.Partial {
		now.Load.Repeats = was.Load.Repeats // it was stopped early
	}
	names := compare.Differences(was, now)

	// A sweep starts its server again, on another port.
	if target, err := transport.ParseEndpoint(cfg.Target); err != nil || target.String() != was.Deployment.Target && len(cfg.Varied) == 0 {
		names = append(names, "target")
	}
	if cfg.Model != "" && !slices.Contains(was.Deployment.Models, cfg.Model) {
		names = append(names, "model")
	}
	sameObjective := func(v result.Verdict, text string) bool { return v.Objective == text }
	if saved.Objectives == nil || !slices.EqualFunc(saved.Objectives.Each, cfg.SLO, sameObjective) {
		names = append(names, "objectives")
	}
	return names
}

// checkDeployment warns if the server or its labels changed between steps, as after a restart.
func (r *Result) checkDeployment() {
	first := r.Baseline.record.Contract
	for i, step := range r.Steps {
		other := first
		other.Deployment = step.record.Contract.Deployment
		other.Deployment = withLogOf(first.Deployment, other.Deployment)
		other.Deployment.Models = first.Deployment.Models // a small load may not use them all
		if names := compare.Differences(first, other); len(names) > 0 {
			r.warnf("from step %d on, the target differs in %s from what the search began with, so the answer mixes two deployments", i+1, strings.Join(names, ", "))
			return
		}
	}
}

// withLogOf gives a step's deployment what the start-up log told, which only the baseline has attached.
func withLogOf(baseline, step result.Deployment) result.Deployment {
	if len(baseline.FromLog) > 0 {
		step.Labels = maps.Clone(step.Labels)
		for _, name := range baseline.FromLog {
			step.Labels[name] = cmp.Or(step.Labels[name], baseline.Labels[name])
		}
	}
	step.FromLog, step.Memory, step.MissingLabels = baseline.FromLog, baseline.Memory, rundir.MissingLabels(step.Labels)
	return step
}
