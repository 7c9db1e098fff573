package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	wording "github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

// watchLead is how long before the start the first shard reads the server's
// counters, so that no shard's request is in them yet.
const watchLead = 2 * time.Second

// join completes a shard's configuration from its plan.
func (c *Config) join(ctx context.Context) (*sharedPlan, error) {
	if err := c.checkShard(); err != nil {
		return nil, err
	}
	shared, err := readPlan(ctx, c.Plan)
	if err != nil {
		return nil, err
	}
	if err := c.takeSettings(shared.Settings); err != nil {
		return nil, err
	}
	given := c.secrets()
	for _, flag := range shared.Secrets {
		if !slices.Contains(given, flag) {
			return nil, configErrorf("the plan was prepared with %s, which it does not store; give that to each shard too", flag)
		}
	}
	if len(c.Traces) == 0 {
		c.Traces = shared.Traces
	}
	if len(c.Metrics) == 0 {
		c.Metrics = shared.Metrics
	}
	c.Target, c.StartAt = cmp.Or(c.Target, shared.Deployment.Target), cmp.Or(c.StartAt, shared.StartAt)
	if _, _, err := c.endpoint(); err != nil {
		return nil, err
	}
	switch {
	case withoutSecrets(c.Target) != shared.Deployment.Target:
		return nil, configErrorf("--target differs from the plan's, %s; leave it out, or prepare another plan", shared.Deployment.Target)
	case c.SaveReplies != nil && !slices.Contains(shared.Secrets, "--save-replies"):
		return nil, configErrorf("--save-replies changes the requests; prepare the plan with it too")
	case shared.Shards > 0 && c.Shards != shared.Shards:
		return nil, configErrorf("the plan was prepared for %s, not %d", wording.Some(shared.Shards, "shard"), c.Shards)
	case c.StartAt.IsZero():
		return nil, configErrorf("the plan has no start time; give every shard the same --start-at, such as %s", time.Now().Add(2*time.Minute).UTC().Format(time.RFC3339))
	}
	return shared, c.checkDivisible()
}

// takeSettings fills in a plan's settings. One that is given again must agree.
func (c *Config) takeSettings(stored map[string]json.RawMessage) error {
	if c.FromTime != "" || c.ToTime != "" {
		return configErrorf("the plan has its window already; leave out --from and --to")
	}
	var planned Config
	if err := replayflag.Decode(stored, &planned); err != nil {
		return fmt.Errorf("%s is damaged, or from a later release: %w", c.Plan, err)
	}
	if err := replayflag.Adopt(c, &planned, new(planned.withDefaults())); err != nil {
		return configError(err.Error())
	}
	return nil
}

// adopt takes the place of probing: the target is what the preparation found.
func (t *target) adopt(ctx context.Context, s *selection, p *sharedPlan) (err error) {
	if s.workload.Hash != p.Hash {
		return fmt.Errorf("the trace is not the one that %s was prepared for; if a proxy still writes to it, freeze it with 'tokentape convert' and prepare again", s.cfg.Plan)
	}
	if err := t.waitReady(ctx, s); err != nil {
		return err
	}
	// A wrong key or a closed network shows now, and not at the start.
	if t.info, err = t.client.Discover(ctx); err != nil {
		return err
	}
	t.Target = plan.Target{Models: p.Models, Forcing: p.Forcing, Salting: p.Salting}
	t.monitor = t.client.NoMonitor()
	if s.cfg.Shard == 0 {
		t.watch(ctx, s) // one shard's scrapes are enough
	}
	if block := p.Deployment.BlockSize; block != nil {
		t.BlockSize = *block
	}
	if p.PrimedFor != nil {
		t.CacheTokens = *p.PrimedFor
	}
	t.calibration, t.coldStart = p.Calibration, p.ColdStart
	s.warn(p.Warnings...)

	unknown := func(*api.Request) (int, error) {
		return 0, errors.New("the plan lacks a probe that this release needs; prepare it with the release that the shards run")
	}
	templates, _, _ := s.inUse()
	for _, template := range templates {
		if err := t.learnRendering(s, template, unknown); err != nil {
			return err
		}
	}
	return nil
}

// deal gives out sessions in turn, each with those that it spawned, in the order
// of their first requests. So every shard's load has the shape of the whole.
func (s *selection) deal(ro *timed.Roster) (owns func(*schedule.Item) bool, err error) {
	type family struct{ root, copy int32 }
	of := func(item *schedule.Item) family { return family{int32(item.Session.RootIndex), int32(item.Copy)} }
	seats, inTime := map[family]int32{}, 0
	for i := range s.schedule.Len() {
		item := s.schedule.Item(i)
		if _, seated := seats[of(item)]; seated || ro.Skipped(i) {
			continue
		}
		seats[of(item)] = int32(len(seats))
		if s.cfg.Duration == 0 || item.Due <= s.cfg.Duration {
			inTime++
		}
	}
	if inTime < s.cfg.Shards {
		return nil, configErrorf("%s cannot share %s, since sessions stay whole; use fewer shards", wording.Some(s.cfg.Shards, "shard"), wording.Some(inTime, "session"))
	}
	return func(item *schedule.Item) bool {
		return (int(seats[of(item)])+item.Pass)%s.cfg.Shards == s.cfg.Shard
	}, nil
}

// approachStart waits until shortly before the shards' common start.
func (r *run) approachStart(ctx context.Context) error {
	start := r.cfg.StartAt
	if wait := time.Until(start); wait > 0 {
		r.log.Printf("shard %d/%d is ready, and starts at %s, in %s", r.cfg.Shard, r.cfg.Shards, start.UTC().Format(time.RFC3339), wait.Round(time.Second/10))
	}
	select {
	case <-time.After(time.Until(start) - watchLead):
	case <-ctx.Done():
		return ctx.Err()
	}
	// Not sooner, so that a restart before the start finds no claim of its own.
	claiming, cancel := context.WithTimeout(ctx, time.Until(start)/2)
	defer cancel()
	return cmp.Or(r.out.Claim(claiming, fmt.Sprintf("%s-%d", r.shared.ID, start.Unix())), ctx.Err())
}

// outlast keeps the first shard watching the server while the others still send.
func (r *run) outlast(ctx context.Context) {
	if r.shared == nil || r.cfg.Shard > 0 || r.cutShort {
		return
	}
	last := r.schedule.Due(r.schedule.Len() - 1)
	if r.cfg.Duration > 0 {
		last = min(last, r.cfg.Duration)
	}
	r.target.monitor.Outlast(ctx, r.started.Add(last))
}

// shardContract puts the preparation's view of the run in place of this process's.
func (r *run) shardContract(c result.Contract) result.Contract {
	p := r.shared
	c.Deployment, c.Output.Started = p.Deployment, r.cfg.StartAt.UTC()
	c.Output.Shard = &result.Shard{
		Plan: p.ID, Index: r.cfg.Shard, Count: r.cfg.Shards, Prepared: p.Command,
		SLO: r.cfg.SLO, Warnings: r.warnings, Unfaithful: r.evidence.Unfaithful, Watched: time.Since(r.started).Seconds(),
	}
	return c
}
