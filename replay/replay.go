// Package replay sends a trace's requests to a server again, on their recorded
// schedule or another, and measures the replies. Start with [Run].
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

// Result is a run's record. Its fields are those of run.json, which
// docs/results.md describes.
type Result = result.Record

// Run replays a trace. A run that was carried out returns no error even if it
// is invalid: see Result.Valid. Cancelling the context while requests are being
// measured ends the run early, and still returns and writes its record.
func Run(ctx context.Context, cfg Config) (*Result, error) {
	record, rows, err := runWithRows(ctx, cfg)
	rows.Close()
	return record, err
}

func runWithRows(ctx context.Context, cfg Config) (*Result, *rowtable.Table, error) {
	shared, err := cfg.complete(ctx)
	if err != nil {
		return nil, nil, err
	}
	cfg = cfg.withDefaults()
	target, err := newTarget(&cfg)
	if err != nil {
		return nil, nil, err
	}
	defer target.pool.Close()
	if err := rundir.CheckAttachments(cfg.Attach); err != nil {
		return nil, nil, err
	}
	out, err := rundir.Stage(ctx, cfg.Out, cfg.Force)
	if err != nil {
		return nil, nil, err
	}
	defer out.Close()
	r, err := load(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	defer r.close()

	r.target, r.shared, r.out = target, shared, out
	record, rows, err := r.execute(ctx)
	if errors.Is(err, context.Canceled) {
		return nil, nil, fmt.Errorf("stopped before anything was measured: %w", err)
	}
	if err != nil || cfg.Out == "" {
		return record, rows, err
	}
	defer r.log.Follow(func() string { return "writing the results" })()
	return record, rows, out.Publish(ctx, cmp.Or(rundir.WriteReplies(out.Local, r.replies), rundir.Write(out.Local, record, rows), report.SaveRun(out.Local, record, rows)))
}

// replayer holds one run from its plan to its record.
type replayer struct {
	cfg      Config
	log      *progress.Log
	trace    *source.Trace
	plan     *workload.Plan
	schedule *schedule.Schedule
	target   *target
	out      *rundir.Staged
	evidence evaluate.Evidence
	replies  []rundir.Reply
	untimed  bool // the trace has no times and the user chose no load

	// Of a shard.
	shared *sharedPlan
	owns   func(*schedule.Item) bool

	rows      *rowtable.Table
	completed int
	budget    *evaluate.Budget // under --fail-fast
	stopped   stopReason       // why no further repeat may start

	// Of the repeat under way.
	repeat  int
	salt    uint64 // random whatever the seed, so that no two runs share a prefix
	reset   string
	primed  int
	started time.Time
}

// load reads and schedules the trace. The caller closes it.
func load(ctx context.Context, cfg Config) (*replayer, error) {
	r := &replayer{cfg: cfg, log: progress.New(cfg.Log), salt: rand.Uint64() | 1}
	stop := r.log.Follow(func() string { return "reading the trace" })
	defer stop()
	var err error
	if r.trace, err = source.OpenWith(ctx, cfg.Traces, cfg.Stdin, source.Options{SkipBad: cfg.SkipBad}); err != nil {
		return nil, err
	}
	if err := r.planAndSchedule(ctx); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *replayer) close() { r.trace.Close() }

func (r *replayer) planAndSchedule(ctx context.Context) (err error) {
	if r.plan, err = workload.LoadScaled(ctx, r.trace, r.cfg.ScaleLengths); errors.Is(err, workload.ErrUnscalable) {
		return configError(err.Error())
	} else if err != nil {
		return err
	}
	if r.cfg.RemoteMedia {
		r.plan.AllowRemoteMedia()
	}
	if r.plan.Clock == trace.ClockNone && r.cfg.recordedTimes() {
		if r.cfg.needsTimes || r.cfg.Loop && r.cfg.Limit == 0 {
			return configErrorf("the trace has no arrival times; choose a load with --rate or --concurrency")
		}
		r.cfg.Concurrency, r.cfg.Speed, r.cfg.Pacing = 1, 0, ""
		r.untimed = true
	}
	r.schedule, err = schedule.New(r.plan, r.cfg.scheduleOptions())
	if errors.Is(err, schedule.ErrNothingSelected) {
		return err
	} else if err != nil {
		return configError(err.Error())
	}

	for _, warning := range slices.Concat(r.trace.Warnings(), r.plan.Warnings()) {
		r.warnf("%s", warning)
	}
	if n := len(r.plan.Sources); n > 1 && r.cfg.Replicas == "" && len(r.cfg.OnlySources) == 0 {
		r.warnf("the trace holds the traffic of %d proxies, and all of it is sent; for one replica's share pass --replicas %d:1", n, n)
	}
	switch r.cfg.SessionMode {
	case sessionsUnique:
		r.warnf("--session-mode unique is the worst case: sessions do not even share a system prompt")
	case sessionsShared:
		r.warnf("--session-mode shared is the flattering case: copies are exact duplicates and hit each other's cache")
	}
	return r.checkScopes()
}

// warnf tells the user now, and keeps the warning for the record.
func (r *replayer) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.evidence.Warnings, warning) {
		r.evidence.Warnings = append(r.evidence.Warnings, warning)
		if r.cfg.LogWarning == nil || r.cfg.LogWarning(warning) {
			r.log.Printf("warning: %s", warning)
		}
	}
}
