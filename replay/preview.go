package replay

import (
	"cmp"
	"context"

	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

// Preview is what a run would send, as "tokentape replay --dry-run --json" prints it.
// It is another name for [result.Preview], where its fields are explained:
//
//	go doc github.com/tokentape/tokentape/replay/result Preview
type Preview = result.Preview

// DryRun plans a replay and contacts no server, so Config.Target may be empty.
// Requests too long for the target are found only if Config.ContextLength is set.
func DryRun(ctx context.Context, cfg Config) (*Preview, error) {
	if cfg.Plan != "" {
		return nil, configErrorf("--dry-run shows a whole run; leave out --prepare and --plan")
	}
	if err := cfg.checkOffline(ctx); err != nil {
		return nil, err
	}
	cfg.Log, cfg.LogWarning = nil, nil // the warnings are in the preview
	s, err := newSelection(ctx, cfg.withDefaults())
	if err != nil {
		return nil, err
	}
	defer s.close()
	planned := s.newPlan(plan.Target{Context: cfg.ContextLength}, s.schedule, newSalt())
	return s.preview(ctx, planned, s.cfg.declaredLoad())
}

func (s *selection) preview(ctx context.Context, planned *plan.Plan, load result.Load) (*Preview, error) {
	cfg := &s.cfg
	p := &Preview{Workload: s.workloadContract(), Load: load, Endless: s.schedule.Endless}
	tally := plan.Tally{Skips: map[string]int{}}
	var sessions keyset.Set
	for r := range planned.All {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if !r.Skipped() && cfg.Duration > 0 && r.Due > cfg.Duration {
			r.Unsent = result.ReasonDuration
		}
		tally.Add(r)
		if r.Skipped() {
			continue
		}
		if sessions.Add(mix.Of(uint64(r.Session.Index), uint64(r.Copy), uint64(r.Pass))) {
			p.Sessions++
		}
		p.PromptTokens += r.Steps().Tokens()
		p.OutputTokens += cmp.Or(r.Output, r.OutputTokens) * r.Replies
		p.Duration = r.Due.Seconds()
	}
	p.Scheduled, p.Skipped, p.Skips, p.Clipped = tally.Requests, tally.Skipped, tally.Skips, tally.Clipped
	p.Warnings = append([]string{}, s.warnings...)
	gaps := p.Scheduled - p.Skipped // a generated arrival has one before it, even the first
	if cfg.recordedTimes() {
		gaps--
	}
	p.RequestRate = stats.Ratio(float64(gaps), p.Duration)
	for _, total := range []*int{&p.Scheduled, &p.Skipped, &p.Clipped, &p.Sessions, &p.PromptTokens, &p.OutputTokens} {
		*total *= cfg.Repeat
	}
	for reason := range p.Skips {
		p.Skips[reason] *= cfg.Repeat
	}
	p.Duration *= float64(cfg.Repeat)
	return p, nil
}
