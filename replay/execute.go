package replay

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

// execute probes the target, measures each repeat, and judges the rows.
func (r *replayer) execute(ctx context.Context) (*result.Record, *rowtable.Table, error) {
	if err := r.fitToTarget(ctx); err != nil {
		return nil, nil, err
	}
	objectives, _ := r.cfg.objectives() // validated
	var contract result.Contract
	r.rows = rowtable.New()
	for salt := r.salt; r.repeat < r.cfg.Repeat && r.stopped == ""; r.repeat++ {
		if r.repeat > 0 {
			r.salt = mix.Of(salt, uint64(r.repeat), 0)
			r.log.Printf("repeat %d of %d", r.repeat+1, r.cfg.Repeat)
		}
		err := r.runOnce(ctx, objectives)
		if err != nil && r.repeat == 0 {
			r.rows.Close()
			return nil, nil, err
		} else if err != nil {
			// What the earlier repeats measured is still worth keeping.
			r.evidence.Invalid = append(r.evidence.Invalid, fmt.Sprintf("repeat %d of %d could not start: %v", r.repeat+1, r.cfg.Repeat, err))
			break
		}
		if r.repeat == 0 {
			contract = r.contract()
		}
	}

	contract.Load.Repeats = r.rows.Repeats() // fewer than asked for, if the run was stopped
	completed := r.completed
	if r.shared != nil {
		completed = 0 // the server saw the other shards' requests too
	}
	r.evidence.Server = evaluate.ServerFigures(r.target.monitor.Result(completed))
	var err error
	if contract.Output.Attachments, r.evidence.Scores, err = rundir.Attach(r.out.Local, r.cfg.Attach); err != nil {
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
	return evaluate.Run(contract, r.rows, objectives, r.evidence), r.rows, r.rows.Err()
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

func (r *replayer) runOnce(ctx context.Context, objectives []evaluate.Objective) error {
	stop := r.log.Follow(func() string { return "planning the requests" })
	ro := r.survey(0)
	stop()
	if r.repeat == 0 {
		if err := r.checkSkips(ro); err != nil {
			return err
		}
		if r.cfg.FailFast && !r.schedule.Endless {
			r.budget = evaluate.NewBudget(objectives, r.plannedRows, r.cfg.Repeat)
		}
	}
	if err := r.getReady(ctx, ro); err != nil {
		return err
	}

	watch := r.target.monitor.Watch
	if r.shared != nil {
		watch = r.target.monitor.WatchNow
	}
	busy, stopWatching := watch(ctx, r.repeat)
	if busy > 0 {
		r.warnf("the server was busy with other requests (%d at the start), which slow the run down", busy)
	}
	m := &measurement{replayer: r}
	rosters, reason, err := m.measure(ctx, ro)
	r.outlast(ctx)
	stopWatching(r.started, int(m.completed.Load()))
	if err == nil {
		defer r.log.Follow(func() string { return "working out the results" })()
		r.mark(r.fileUnsent(rosters, reason))
		err = r.collectReplies(m.answered)
	}
	if err != nil {
		r.rows.Truncate(ro.firstRow)
		return err
	}
	r.completed += int(m.completed.Load())
	return nil
}

// getReady does what must come before the clock starts.
func (r *replayer) getReady(ctx context.Context, ro *roster) error {
	if r.shared != nil {
		if err := r.deal(ro); err != nil {
			return err
		}
		r.number(ro, r.rows.Len())
		return r.approachStart(ctx)
	}
	r.number(ro, r.rows.Len())
	if r.repeat == 0 {
		if err := r.warmUp(ctx); err != nil {
			return err
		}
	}
	return r.prepareCache(ctx)
}

func (r *replayer) plannedRows(yield func(*result.Row) bool) {
	for j := range r.planned {
		if !yield(&j.row) {
			return
		}
	}
}
