package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tokentape/tokentape/internal/backstage"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay"
)

// traffic is one replay's requests as the engine takes them. Any number of scenarios can share it.
type traffic struct {
	*backstage.Script
	cfg        replay.Config
	objectives []evaluate.Objective
	jobs       engine.Traffic

	positions []int32 // in the schedule, by job
	classOf   []int32 // by job
	classes   []string
	jobAt     []int32 // by position, or workload.None

	mu     sync.Mutex
	primed map[[3]int][]engine.Primer
}

func newTraffic(ctx context.Context, w *replay.Workload, cfg replay.Config) (*traffic, error) {
	cfg.Workload = w
	script, err := backstage.ScriptOf(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if script.Plan.Schedule.Endless {
		return nil, errors.New("--concurrency with --loop needs --limit here, since a prediction plans every request beforehand")
	}
	t := &traffic{Script: script, cfg: cfg, objectives: parseObjectives(cfg.SLO), primed: map[[3]int][]engine.Primer{}}
	t.jobs.Closed, t.jobs.Duration = script.Pace.Concurrency > 0, cfg.Duration
	t.jobs.Cap = cmp.Or(script.Pace.Concurrency, script.Pace.MaxConcurrency)
	if err := t.addJobs(ctx); err != nil {
		return nil, err
	}
	if script.Pace.Causal {
		t.linkTurns()
	}
	return t, nil
}

func (t *traffic) addJobs(ctx context.Context) error {
	var tally plan.Tally
	classes, opaque := map[string]int32{}, 0
	for r := range t.Plan.All {
		if err := ctx.Err(); err != nil {
			return err
		}
		if tally.Add(r); r.Skipped() {
			t.jobAt = append(t.jobAt, workload.None)
			continue
		}
		class, known := classes[r.Class]
		if !known {
			class, classes[r.Class], t.classes = int32(len(classes)), int32(len(classes)), append(t.classes, r.Class)
		}
		if !r.Predictable() && !r.API.Pools {
			opaque++
		}
		t.jobAt = append(t.jobAt, int32(len(t.positions)))
		t.positions, t.classOf = append(t.positions, int32(r.Position)), append(t.classOf, class)
		t.jobs.Jobs = append(t.jobs.Jobs, t.newJob(r))
	}
	switch {
	case tally.Skipped == tally.Requests:
		return fmt.Errorf("none of the requests can be sent: %s", tally.Reasons())
	case tally.Skipped > 0:
		t.Warnings = append(t.Warnings, fmt.Sprintf("%d of %d requests are left out, as a replay would skip them: %s", tally.Skipped, tally.Requests, tally.Reasons()))
	}
	if opaque > 0 {
		t.Warnings = append(t.Warnings, fmt.Sprintf("%d of %d requests have images or lists of prompts: their hits are rough, and encoding an image takes no time in the model", opaque, tally.Requests))
	}
	return nil
}

func (t *traffic) newJob(r *plan.Request) engine.Job {
	path := r.Steps()
	prompt := path.Prompt()
	if !r.Predictable() && !r.Clipped && r.PromptTokens > prompt.Tokens() { // a path has no place for an image
		prompt = append(prompt, cachemodel.Step{Key: mix.Of(uint64(r.Position)), End: r.PromptTokens})
	}
	job := engine.Job{
		Due: plan.Millis(r.Due), Session: sessionOf(r), Prompt: t.jobs.Prompts.Add(prompt),
		Tokens: int32(prompt.Tokens()), Output: int32(max(1, cmp.Or(r.Output, r.OutputTokens))), Replies: int32(max(1, r.Replies)), Recompute: r.SkipsCache,
	}
	if r.Recorded.Outcome == trace.Cancelled { // as a replay cancels it
		if events := r.Recorded.Events; events != nil && *events > 0 {
			job.Output = min(job.Output, max(1, int32(*events)/job.Replies))
		} else {
			job.GiveUp = float32(max(1, plan.Millis(r.Duration())))
		}
	}
	if t.Pace.FreshHistory && r.ParentItem != workload.None && t.jobAt[r.ParentItem] != workload.None && r.TakesFreshReply() {
		t.sendBack(&t.jobs.Jobs[t.jobAt[r.ParentItem]], prompt, path.History())
	}
	return job
}

// sendBack notes that a turn's reply stands in a later prompt, which ends with it after so many tokens.
func (t *traffic) sendBack(parent *engine.Job, later cachemodel.Prompt, history int) {
	if end := slices.IndexFunc(later, func(s cachemodel.Step) bool { return s.End > history }); end >= 0 {
		later = later[:end]
	}
	if tip := t.jobs.Prompts.Add(later); t.jobs.Prompts.Extends(tip, parent.Prompt) {
		parent.History = tip
	}
}

// linkTurns takes causal pacing from replay's own roster.
func (t *traffic) linkTurns() {
	roster := timed.NewRoster(t.Plan, t.Pace)
	t.jobs.Followers = map[int][]engine.Follower{}
	for job, position := range t.positions {
		t.jobs.Jobs[job].Follows = roster.Follows(int(position))
		for later, think := range roster.Followers(int(position)) {
			t.jobs.Followers[job] = append(t.jobs.Followers[job], engine.Follower{Job: int(t.jobAt[later]), Think: plan.Millis(think)})
		}
	}
}

// primers are what a warm or hot replay would first send to a deployment whose replicas it can reach.
func (t *traffic) primers(d *engine.Deployment) []engine.Primer {
	planned := *t.Plan
	planned.Target.BlockSize = d.BlockSize
	if d.CacheTokens > 0 {
		planned.Target.CacheTokens = d.Fleet * max(d.CacheTokens, d.OffloadTokens)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	key := [3]int{planned.Target.CacheTokens, d.BlockSize, d.Fleet}
	primers, known := t.primed[key]
	if !known {
		for r := range planned.Priming(t.Scope).Over(d.Fleet).Requests {
			primers = append(primers, engine.Primer{Prompt: r.Cached(), Session: sessionOf(r), Everywhere: r.Reach != plan.Routed})
		}
		t.primed[key] = primers
	}
	return primers
}

func sessionOf(r *plan.Request) uint64 { return mix.Of(r.Session.Key, uint64(r.Copy), uint64(r.Pass)) }
