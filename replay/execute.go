package replay

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/tokentape/tokentape/internal/mix"
	"github.com/tokentape/tokentape/internal/run"
)

// execute probes the target, measures each repeat, and judges the rows.
func (r *replayer) execute(ctx context.Context) (*run.Record, *run.Table, error) {
	if err := r.fitToTarget(ctx); err != nil {
		return nil, nil, err
	}
	objectives, _ := r.cfg.objectives() // validated
	var contract run.Contract
	var rows []*run.Row
	for salt := r.salt; r.repeat < r.cfg.Repeat && r.stopped == ""; r.repeat++ {
		if r.repeat > 0 {
			r.salt = mix.Of(salt, uint64(r.repeat), 0)
			r.log.Printf("repeat %d of %d", r.repeat+1, r.cfg.Repeat)
		}
		measured, err := r.runOnce(ctx, objectives)
		if err != nil && r.repeat == 0 {
			return nil, nil, err
		} else if err != nil {
			// What the earlier repeats measured is still worth keeping.
			r.evidence.Invalid = append(r.evidence.Invalid, fmt.Sprintf("repeat %d of %d could not start: %v", r.repeat+1, r.cfg.Repeat, err))
			break
		}
		if rows = append(rows, measured...); r.repeat == 0 {
			contract = r.contract()
		}
	}

	table := run.NewTable(rows...)
	contract.Load.Repeats = table.Repeats() // fewer than asked for, if the run was stopped
	if r.evidence.Server = r.target.monitor.Result(completed(rows)); r.shared != nil {
		r.evidence.Server = r.target.monitor.Result(0) // it saw the other shards' requests too
	}
	var err error
	if contract.Output.Attachments, r.evidence.Scores, err = run.Attach(r.dir, r.cfg.Attach); err != nil {
		r.warnf("an attachment could not be kept: %v", err)
	}
	for _, name := range contract.Output.Attachments {
		if isResults, _ := path.Match("results*.json", name); isResults && len(r.evidence.Scores) == 0 {
			r.warnf("the attachment %q holds no numeric scores as lm-evaluation-harness writes them", name)
		}
	}
	if r.shared != nil {
		contract, objectives = r.shardContract(contract), nil
	}
	return run.Evaluate(contract, table, objectives, r.evidence), table, table.Err()
}

func (r *replayer) fitToTarget(ctx context.Context) error {
	learn := r.probe
	if r.shared != nil {
		learn = r.adopt
	}
	if err := learn(ctx); err != nil {
		return err
	}
	return cmp.Or(r.checkScopes(), r.forgoMarkers())
}

func (r *replayer) runOnce(ctx context.Context, objectives []run.Objective) ([]*run.Row, error) {
	jobs := r.newJobs(0)
	if r.repeat == 0 {
		if err := r.checkJobs(jobs); err != nil {
			return nil, err
		}
		if r.cfg.FailFast && !r.schedule.Endless {
			r.budget = run.NewBudget(objectives, slices.Values(plannedRows(jobs)), r.cfg.Repeat)
		}
	}
	if err := r.getReady(ctx, jobs); err != nil {
		return nil, err
	}
	if r.owns != nil {
		jobs = slices.DeleteFunc(jobs, func(j *job) bool { return !r.owns(j) })
	}

	watch := r.target.monitor.Watch
	if r.shared != nil {
		watch = r.target.monitor.WatchNow
	}
	busy, stopWatching := watch(ctx, r.repeat)
	if busy > 0 {
		r.warnf("the server was busy with other requests (%d at the start), which slow the run down", busy)
	}
	jobs, err := r.measure(ctx, jobs)
	r.outlast(ctx)
	stopWatching(r.started, completed(plannedRows(jobs)))
	if err != nil {
		return nil, err
	}
	return r.rows(jobs), r.collectReplies(jobs)
}

// getReady does what must come before the clock starts.
func (r *replayer) getReady(ctx context.Context, jobs []*job) error {
	if r.shared != nil {
		if err := r.deal(jobs); err != nil {
			return err
		}
		return r.approachStart(ctx)
	}
	if r.repeat == 0 {
		if err := r.warmUp(ctx, jobs); err != nil {
			return err
		}
	}
	return r.prepareCache(ctx, jobs)
}

func plannedRows(jobs []*job) []*run.Row {
	rows := make([]*run.Row, len(jobs))
	for i, j := range jobs {
		rows[i] = &j.row
	}
	return rows
}

func completed(rows []*run.Row) (n int) {
	for _, row := range rows {
		if row.Result == run.Completed {
			n++
		}
	}
	return n
}
