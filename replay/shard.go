package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	wording "github.com/tokentape/tokentape/internal/render/words"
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
	plan, err := readPlan(ctx, c.Plan)
	if err != nil {
		return nil, err
	}
	if err := c.takeSettings(plan.Settings); err != nil {
		return nil, err
	}
	given := c.secrets()
	for _, flag := range plan.Secrets {
		if !slices.Contains(given, flag) {
			return nil, configErrorf("the plan was prepared with %s, which it does not store; give that to each shard too", flag)
		}
	}
	if len(c.Traces) == 0 {
		c.Traces = plan.Traces
	}
	if len(c.Metrics) == 0 {
		c.Metrics = plan.Metrics
	}
	c.Target, c.StartAt = cmp.Or(c.Target, plan.Deployment.Target), cmp.Or(c.StartAt, plan.StartAt)
	if _, err := newTarget(c); err != nil {
		return nil, err
	}
	switch {
	case withoutSecrets(c.Target) != plan.Deployment.Target:
		return nil, configErrorf("--target differs from the plan's, %s; leave it out, or prepare another plan", plan.Deployment.Target)
	case c.SaveReplies != nil && !slices.Contains(plan.Secrets, "--save-replies"):
		return nil, configErrorf("--save-replies changes the requests; prepare the plan with it too")
	case plan.Shards > 0 && c.Shards != plan.Shards:
		return nil, configErrorf("the plan was prepared for %s, not %d", wording.Some(plan.Shards, "shard"), c.Shards)
	case c.StartAt.IsZero():
		return nil, configErrorf("the plan has no start time; give every shard the same --start-at, such as %s", time.Now().Add(2*time.Minute).UTC().Format(time.RFC3339))
	}
	return plan, c.checkDivisible()
}

// adopt takes the place of probing: it fits the replay to what the preparation found.
func (r *replayer) adopt(ctx context.Context) (err error) {
	p, t := r.shared, r.target
	if r.plan.Hash != p.Hash {
		return fmt.Errorf("the trace is not the one that %s was prepared for; if a proxy still writes to it, freeze it with 'tokentape convert' and prepare again", r.cfg.Plan)
	}
	if err := r.waitReady(ctx); err != nil {
		return err
	}
	// A wrong key or a closed network shows now, and not at the start.
	if t.info, err = t.client.Discover(ctx); err != nil {
		return err
	}
	if t.monitor = t.client.NoMonitor(); r.cfg.Shard == 0 {
		t.monitor = t.client.NewMonitor(ctx, r.cfg.Metrics) // one shard's scrapes are enough
	}
	if block := p.Deployment.BlockSize; block != nil {
		t.block = *block
	}
	t.calibration, t.models, t.forcing, t.salting = p.Calibration, p.Models, p.Forcing, p.Salting
	r.salt, r.reset, r.primed, r.evidence.ColdStart = uint64(p.Salt), p.Reset, p.Primed, p.ColdStart
	for _, warning := range p.Warnings {
		r.warnf("%s", warning)
	}
	templates, _, _ := r.inUse()
	return r.recalibrate(templates)
}

// deal gives out sessions in turn, each with those that it spawned, in the order
// of their first requests. So every shard's load has the shape of the whole.
func (r *replayer) deal(ro *roster) error {
	type family struct{ root, copy int32 }
	of := func(item *schedule.Item) family { return family{int32(item.Session.RootIndex), int32(item.Copy)} }
	seats, inTime := map[family]int32{}, 0
	for i := range ro.entries {
		item := r.schedule.Item(i)
		if _, seated := seats[of(item)]; !seated && !ro.entries[i].skipped {
			if seats[of(item)] = int32(len(seats)); r.cfg.Duration == 0 || item.Due <= r.cfg.Duration {
				inTime++
			}
		}
	}
	if inTime < r.cfg.Shards {
		return configErrorf("%s cannot share %s, since sessions stay whole; use fewer shards", wording.Some(r.cfg.Shards, "shard"), wording.Some(inTime, "session"))
	}
	r.owns = func(item *schedule.Item) bool {
		return (int(seats[of(item)])+item.Pass)%r.cfg.Shards == r.cfg.Shard
	}
	return nil
}

// share is this shard's part of a cap on open requests.
func (c *Config) share(total int) int {
	if c.Shards == 0 {
		return total
	}
	return (total + c.Shards - 1 - c.Shard) / c.Shards
}

// approachStart waits until shortly before the shards' common start.
func (r *replayer) approachStart(ctx context.Context) error {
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

// missedStart reports whether the start has passed. Such a shard sends nothing:
// its overdue requests would be a burst, and after a restart a second helping.
func (r *replayer) missedStart() bool {
	late := time.Since(r.cfg.StartAt)
	if r.shared == nil || late <= 0 {
		return false
	}
	r.evidence.Invalid = append(r.evidence.Invalid, fmt.Sprintf(
		"it was ready %s after --start-at, having started late or been restarted, and so sent nothing", late.Round(time.Millisecond)))
	return true
}

// outlast keeps the first shard watching the server while the others still send.
func (r *replayer) outlast(ctx context.Context) {
	if r.shared == nil || r.cfg.Shard > 0 || r.stopped != "" {
		return
	}
	last := r.schedule.Due(r.schedule.Len() - 1)
	if r.cfg.Duration > 0 {
		last = min(last, r.cfg.Duration)
	}
	r.target.monitor.Outlast(ctx, r.started.Add(last))
}

// shardContract puts the preparation's view of the run in place of this process's.
func (r *replayer) shardContract(c result.Contract) result.Contract {
	p := r.shared
	c.Deployment, c.Output.Started = p.Deployment, r.cfg.StartAt.UTC()
	c.Output.Shard = &result.Shard{
		Plan: p.ID, Index: r.cfg.Shard, Count: r.cfg.Shards, Prepared: p.Command,
		SLO: r.cfg.SLO, Warnings: r.evidence.Warnings, Watched: time.Since(r.started).Seconds(),
	}
	return c
}
