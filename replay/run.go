package replay

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/tokentape/tokentape/internal/crosscheck"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/internal/timed/markers"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

// run is one replay of a selection against a target, from its probes to its record.
type run struct {
	*selection
	target *target
	shared *sharedPlan // of a shard
	out    *rundir.Staged

	rows      *rowtable.Table
	replies   []rundir.Reply
	evidence  evaluate.Evidence
	completed int
	priming   *plan.Priming
	sizing    *workload.Sizing
	recording *crosscheck.Recording
	hopeless  func(*result.Row) bool // under --fail-fast
	cutShort  bool                   // no further repeat may start

	unfinished bool // a signal or a failure cost it a repeat

	// Of the repeat under way.
	plan    *plan.Plan
	reset   string
	primed  int
	started time.Time
}

// execute probes the target, measures each repeat, and judges the rows.
func (r *run) execute(ctx context.Context) (*result.Record, *rowtable.Table, error) {
	if err := r.fitToTarget(ctx); err != nil {
		return nil, nil, err
	}
	r.rows = rowtable.New()
	if err := r.runOnce(ctx); err != nil {
		r.rows.Close()
		return nil, nil, err
	}
	contract, first := r.contract(), r.plan
	for repeat := 1; repeat < r.cfg.Repeat && !r.cutShort; repeat++ {
		r.log.Printf("repeat %d of %d", repeat+1, r.cfg.Repeat)
		r.plan = first.Repeated(repeat)
		if err := r.runOnce(ctx); err != nil {
			// What the earlier repeats measured is still worth keeping.
			r.evidence.Invalid = append(r.evidence.Invalid, fmt.Sprintf("repeat %d of %d could not start: %v", repeat+1, r.cfg.Repeat, err))
			break
		}
	}
	r.unfinished = r.rows.Repeats() < r.cfg.Repeat && (!r.cutShort || ctx.Err() != nil)
	return r.judge(contract), r.rows, r.rows.Err()
}

func (r *run) judge(contract result.Contract) *result.Record {
	contract.Load.Repeats = r.rows.Repeats() // fewer than asked for, if the run was stopped
	objectives, _ := r.cfg.objectives()      // validated
	completed := r.completed
	if r.shared != nil {
		contract, objectives = r.shardContract(contract), nil
		completed = 0 // the server saw the other shards' requests too
	}
	r.attach(&contract)
	r.evidence.Server = evaluate.ServerFigures(r.target.monitor.Result(completed))
	r.evidence.ColdStart, r.evidence.Warnings = r.target.coldStart, r.warnings
	return evaluate.Run(contract, r.rows, objectives, r.evidence)
}

func (r *run) attach(contract *result.Contract) {
	found, err := rundir.ReadAttachments(r.cfg.Attach)
	if err != nil {
		r.warnf("an attachment could not be kept: %v", err)
	}
	contract.Output.Attachments, r.evidence.Scores = found.Names, found.Scores
	r.takeStartLog(&contract.Deployment, found.Start)
	for _, name := range found.Names {
		if isResults, _ := path.Match("results*.json", name); isResults && len(r.evidence.Scores) == 0 {
			r.warnf("the attachment %q holds no numeric scores as lm-evaluation-harness writes them", name)
		}
	}
}

// fitToTarget learns what the target is like, and plans the first repeat for it.
func (r *run) fitToTarget(ctx context.Context) (err error) {
	salt := newSalt()
	if p := r.shared; p != nil {
		salt, r.reset, r.primed = uint64(p.Salt), p.Reset, p.Primed
		err = r.target.adopt(ctx, r.selection, p)
	} else {
		err = r.target.probe(ctx, r.selection)
	}
	if err != nil {
		return err
	}
	if err := r.checkScopes(r.target.soleModel(r.workload)); err != nil {
		return err
	}
	if err := r.forgoMarkers(); err != nil {
		return err
	}
	r.sizing = r.workload.SizeFor(r.target.renderings)
	r.plan = r.newPlan(r.target.Target, r.schedule.Sized(r.sizing), salt)
	r.planPriming()
	r.evidence.Unfaithful = append(r.evidence.Unfaithful, r.workload.Unfaithful(r.replayable, r.plan.Natural)...)
	return nil
}

func (r *run) runOnce(ctx context.Context) error {
	stop := r.log.Follow(func() string { return "planning the requests" })
	ro := timed.NewRoster(r.plan, r.cfg.pace())
	stop()
	if r.plan.Repeat == 0 {
		if err := r.checkSkips(&ro.Tally); err != nil {
			return err
		}
		if r.cfg.FailFast && !r.schedule.Endless {
			objectives, _ := r.cfg.objectives() // validated
			r.hopeless = evaluate.NewBudget(objectives, r.plannedRows, r.cfg.Repeat).Spend
		}
	}
	var owns func(*schedule.Item) bool
	if r.shared != nil {
		var err error
		if owns, err = r.deal(ro); err != nil {
			return err
		}
	}
	firstRow := r.rows.Len()
	requests := ro.Number(firstRow, owns)
	if err := r.getReady(ctx); err != nil {
		return err
	}

	outcome, err := r.measure(ctx, ro, requests)
	if err == nil {
		err = r.finishRows(ctx, outcome, firstRow)
	}
	if err != nil {
		r.rows.Truncate(firstRow)
		return err
	}
	r.completed += outcome.Completed
	return nil
}

// checkSkips says what will not be sent as recorded, and fails if nothing will be sent.
func (r *run) checkSkips(t *plan.Tally) error {
	switch {
	case t.Skipped == t.Requests:
		return fmt.Errorf("none of the requests can be sent: %s", t.Reasons())
	case t.Skipped > 0:
		r.warnf("skipping %d of %d requests: %s", t.Skipped, t.Requests, t.Reasons())
	}
	if t.Clipped > 0 {
		r.warnf("clipping %d of %d requests to the target's context", t.Clipped, t.Requests)
	}
	if r.plan.Clip && r.target.ShortestContext() == 0 {
		return errors.New("--too-long clip needs the context length, and the target does not tell it; pass --context-length")
	}
	return nil
}

func (r *run) plannedRows(yield func(*result.Row) bool) {
	for request := range r.plan.All {
		if !yield(new(request.Row())) {
			return
		}
	}
}

// getReady does what must come before the clock starts.
func (r *run) getReady(ctx context.Context) error {
	if r.shared != nil {
		return r.approachStart(ctx)
	}
	if r.plan.Repeat == 0 {
		if err := r.warmUp(ctx); err != nil {
			return err
		}
	}
	return r.prepareCache(ctx)
}

// measure runs the timed loop, and watches the server's metrics meanwhile.
func (r *run) measure(ctx context.Context, ro *timed.Roster, requests int) (*timed.Outcome, error) {
	watch := r.target.monitor.Watch
	if r.shared != nil {
		watch = r.target.monitor.WatchNow
	}
	busy, stopWatching := watch(ctx, r.plan.Repeat)
	if busy > 0 {
		r.warnf("the server was busy with other requests (%d at the start), which slow the run down", busy)
	}

	c := &r.cfg
	loop := timed.Loop{
		Client: r.target.client, Rows: r.openJournal(ctx, requests), Log: r.log,
		StartAt: c.StartAt, Duration: c.Duration, Grace: c.Grace, MaxErrorRate: c.MaxErrorRate, Hopeless: r.hopeless,
	}
	if c.transport == nil { // a test's own transport comes with its own clock
		loop.Pool = r.target.pool
	}
	if r.shared == nil || time.Now().Before(c.StartAt) {
		r.log.Printf("replaying %s", r.describeLoad(requests))
	}
	outcome, err := loop.Run(ctx, ro)
	r.target.pool.CloseIdle() // the last scrape and the results need descriptors too
	r.started, r.cutShort = outcome.Started, outcome.CutShort()
	if outcome.Late > 0 {
		r.evidence.Invalid = append(r.evidence.Invalid, fmt.Sprintf(
			"it was ready %s after --start-at, having started late or been restarted, and so sent nothing", outcome.Late.Round(time.Millisecond)))
	}
	r.outlast(ctx)
	stopWatching(r.started, outcome.Completed)
	return outcome, err
}

// finishRows does the work that must not compete with the clock.
func (r *run) finishRows(ctx context.Context, outcome *timed.Outcome, firstRow int) error {
	defer r.log.Follow(func() string { return "working out the results" })()
	outcome.FileUnsent()
	markers.Mark(r.rows, outcome, markers.Cache{
		Primed: r.priming.For(r.plan).Prefixes, BlockSize: r.target.Block(),
		Unknown: r.cfg.Cache == plan.CacheKeep && !r.cfg.ResetCache,
	})
	r.checkCounts(ctx, outcome, firstRow)
	return r.collectReplies(outcome.Answers)
}
