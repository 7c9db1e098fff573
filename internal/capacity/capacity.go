// Package capacity searches for the highest load that meets some objectives and
// does not grow a queue. Each step is an ordinary replay, with its own salt.
package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

// baselineRequests are sent one at a time, to show the latency with no load.
const baselineRequests = 10

// StepsDir holds each step's run directory.
const StepsDir = rundir.StepsDir

type searcher struct {
	Options
	result *Result
	log    *progress.Log
	out    *rundir.Staged
	guide  guide
}

// Find runs the search and saves it. If the context ends or a step cannot be
// run, it returns what the finished steps show, in the second case with the error.
func Find(ctx context.Context, o Options) (*Result, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	o = o.withDefaults()
	out, err := o.stage(ctx)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	release, err := o.load(ctx)
	if err != nil {
		return nil, err
	}
	defer release()

	s := &searcher{Options: o, out: out, log: progress.New(o.Replay.Log), result: &Result{
		V: result.Version, By: o.By, Headroom: o.Headroom, Objectives: o.Replay.SLO,
		WhatFailed: []string{}, Warnings: []string{}, Steps: []Step{},
	}}
	estimate, err := o.estimate(ctx)
	if err != nil {
		return nil, err
	}
	// Each step checks again, for its own load.
	size := rundir.Size{Runs: estimate.Steps + 1, Requests: estimate.Steps * estimate.Requests, Attachments: o.Replay.Attach}
	if err := out.Check(ctx, size); err != nil {
		return nil, err
	}
	if err := s.findForecast(ctx); err != nil {
		return nil, err
	}
	s.log.Printf("%s", estimate)
	s.result.Demand = estimate.demand
	err = s.baseline(ctx)
	if err == nil {
		err = s.run(ctx, estimate.First)
	}
	switch {
	case err == nil:
	case errors.Is(err, errOtherSearch):
		return nil, err
	case len(s.result.Steps) == 0 && ctx.Err() != nil:
		return nil, errors.Join(fmt.Errorf("stopped before any step had finished: %w", ctx.Err()), out.KeepSteps(ctx))
	case len(s.result.Steps) == 0:
		return nil, errors.Join(err, out.KeepSteps(ctx))
	case ctx.Err() != nil:
		s.result.Interrupted, err = true, nil
	default:
		// An overloaded server can crash, and the steps before that still count.
		s.result.Interrupted = true
		err = fmt.Errorf("step %d could not be run: %w", len(s.result.Steps)+1, err)
		s.result.warnf("%v", err)
	}
	s.result.conclude(o)
	s.result.checkDeployment()
	s.result.Contract.Deployment = withLogOf(s.result.Baseline.record.Contract.Deployment, s.result.Contract.Deployment)
	output := &s.result.Contract.Output
	output.Attachments = s.result.Baseline.record.Contract.Output.Attachments
	output.Dir = o.Replay.Out
	if output.Dir == "" {
		return s.result, err
	}
	if s.result.Interrupted {
		s.result.moveTo(out.Unfinished(ctx))
	}
	unsaved := out.PublishOrKeep(ctx, func(dir *storage.Folder) error { return Save(dir, s.result) })
	if unsaved != nil {
		output.Dir = "" // the error says where the results are
	}
	return s.result, errors.Join(err, unsaved)
}

func (o Options) stage(ctx context.Context) (*rundir.Staged, error) {
	if o.Resume {
		return rundir.Resume(ctx, o.Replay.Out, o.Replay.Log)
	}
	return rundir.Stage(ctx, o.Replay.Out, o.Replay.Force, o.Replay.Log)
}

const baselineName = "baseline"

// stepName is that of the folder of the nth step, after so many repeats.
func stepName(n, repeats int) string {
	if repeats > 0 {
		return fmt.Sprintf("%02d-%d", n, repeats+1)
	}
	return fmt.Sprintf("%02d", n)
}

func (s *searcher) baseline(ctx context.Context) error {
	cfg := s.asRecorded()
	cfg.Concurrency, cfg.Limit, cfg.Repeat, cfg.Users = 1, min(baselineRequests, cmp.Or(cfg.Limit, baselineRequests)), 0, 0
	cfg.ClassUsers = nil
	// The first step gives the same warnings, with counts that mean more.
	cfg.Excerpt, cfg.LogWarning = true, func(string) bool { return false }
	if cfg.SessionMode == "shared" {
		cfg.SessionMode = ""
	}
	s.log.Printf("\nbaseline: one request at a time")
	step, err := s.try(ctx, cfg, 0, baselineName)
	s.result.Baseline = &step
	if err == nil {
		s.result.Contract = step.record.Contract
	}
	return err
}

func (s *searcher) run(ctx context.Context, load float64) error {
	bounds := search{whole: s.By == ByConcurrency}
	tried := map[selection]bool{} // whether it passed
	load, err := s.begin(ctx, &bounds, load)
	if err != nil {
		return err
	}
	for n, more := 1, true; more; n++ {
		s.log.Printf("\nstep %d: %s", n, Describe(s.By, load))
		cfg := s.at(load)
		cfg.FailFast, cfg.Attach = true, nil // the baseline's directory has them
		predicted := s.predictStep(ctx, cfg)
		step, err := s.step(ctx, cfg, load, n)
		step.Predicted = predicted
		if err == nil || step.record != nil && ctx.Err() == nil {
			s.result.Steps = append(s.result.Steps, step)
		}
		if errors.Is(err, schedule.ErrNothingSelected) && n > 1 {
			s.result.warnf("the trace has too few sessions to try %s", Describe(s.By, load))
			return nil
		} else if err != nil {
			return err
		}
		s.log.Printf("step %d: %s", n, step.Verdict())

		if len(s.Steps) > 0 {
			more, load = n < len(s.Steps), s.Steps[min(n, len(s.Steps)-1)]
			continue
		}
		bounds.record(load, step.Outcome == Passed, step.slack())
		s.steer(ctx, &bounds, step)
		if load, more, err = s.next(ctx, &bounds, tried, step); err != nil {
			return err
		}
		// If a lone request misses too, lower loads will not help.
		more = more && n < s.MaxSteps && (bounds.pass > 0 || s.result.Baseline.mostlyMissed() == "" || n < 2)
	}
	return nil
}

func (s *searcher) try(ctx context.Context, cfg replay.Config, load float64, name string) (Step, error) {
	var err error
	if cfg.Out, cfg.Staging, err = s.out.Step(name); err != nil {
		return Step{}, err
	}
	heard := pulse{repeats: map[int][]tick{}}
	rows := &predict.Rows{}
	cfg.OnRow = func(row *result.Row) {
		if heard.add(row); s.guide.forecast != nil {
			rows.Add(row)
		}
	}
	record, err := s.finished(ctx, cfg)
	if record == nil && err == nil {
		cfg.Force = cfg.Force || s.Resume // over a step that was broken off
		record, err = replay.Run(ctx, cfg)
	}
	if s.out.TakeStep(name, err) {
		err = nil // what was measured still counts
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return Step{}, err
	}
	step := newStep(load, record)
	step.silence, s.guide.rows = heard.longestSilence(), rows
	for _, v := range record.Objectives.Each {
		if v.Covered == 0 && load > 0 && !step.StoppedEarly && step.Outcome != Unmeasured {
			return Step{}, fmt.Errorf("the objective %s covers no request at %s; check its class or model, and that the requests are streamed",
				v.Objective, Describe(s.By, load))
		}
	}
	if step.Outcome == Passed && !record.Valid {
		return Step{}, fmt.Errorf("the search cannot go on, because a step is invalid: %s", record.InvalidReasons[0])
	}
	return step, nil
}

// Verdict says in a few words how the step went.
func (s Step) Verdict() string {
	switch {
	case s.Outcome == Passed:
		return "pass"
	case s.Outcome == Unmeasured:
		if short := evaluate.Shortages(s.record); len(short) > 0 {
			return "the generator ran out of " + short[0].What
		}
		return "the generator fell behind"
	case s.StoppedEarly:
		return "fail, stopped early: " + strings.Join(s.WhatFailed, ", ")
	default:
		return "fail: " + strings.Join(s.WhatFailed, ", ")
	}
}

// Describe gives a load its unit.
func Describe(by string, load float64) string {
	unit := map[string]string{ByUsers: "x users", BySpeed: "x speed", ByRate: " requests/s", ByConcurrency: " open requests"}[by]
	if class, isByClass := grownClass(by); isByClass {
		unit = "x users of " + class
	}
	return strconv.FormatFloat(round(load), 'f', -1, 64) + unit
}
