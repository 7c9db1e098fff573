package replay

import (
	"cmp"
	"context"

	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/replay/result"
)

// Preview is what a run would send. Its fields are those that
// "tokentape replay --dry-run --json" prints.
type Preview = result.Preview

// DryRun plans a replay and contacts no server, so Config.Target may be empty.
// Requests too long for the target are found only if Config.ContextLength is set.
func DryRun(ctx context.Context, cfg Config) (*Preview, error) {
	if cfg.Plan != "" {
		return nil, configErrorf("--dry-run shows a whole run; leave out --prepare and --plan")
	}
	if _, err := cfg.complete(ctx); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	if cfg.Target != "" {
		if _, err := newTarget(&cfg); err != nil {
			return nil, err
		}
	}
	if err := rundir.CheckAttachments(cfg.Attach); err != nil {
		return nil, err
	}
	cfg.Log, cfg.LogWarning = nil, nil // the warnings are in the preview
	r, err := load(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer r.close()

	workload, load := r.workloadContract(), r.loadContract()
	r.target = &target{models: map[string]server.Model{}}
	for request := range r.plan.All() {
		r.target.models[request.Model] = server.Model{Context: cfg.ContextLength}
	}
	return r.preview(workload, load), nil
}

func (r *replayer) preview(workload result.Workload, load result.Load) *Preview {
	cfg, p := &r.cfg, &Preview{Workload: workload, Load: load, Skips: map[string]int{}, Endless: r.schedule.Endless}
	var sessions keyset.Set
	for j := range r.planned {
		if !j.skipped() && cfg.Duration > 0 && j.Due > cfg.Duration {
			j.skip(result.ReasonDuration)
		}
		if p.Scheduled++; j.skipped() {
			p.Skipped++
			p.Skips[j.row.Error]++
			continue
		}
		if j.row.Clipped {
			p.Clipped++
		}
		if sessions.Add(mix.Of(uint64(j.Session.Index), uint64(j.Copy), uint64(j.Pass))) {
			p.Sessions++
		}
		p.PromptTokens += j.Path(j.variant).Tokens()
		p.OutputTokens += cmp.Or(j.output, j.OutputTokens) * j.Replies
		p.Duration = j.Due.Seconds()
	}
	p.Warnings = append([]string{}, r.evidence.Warnings...)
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
	return p
}
