package replay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/replay/result"
)

// Prepare does the part of a sharded replay that must happen once: it probes the
// target, warms it up, and resets and primes its cache. It writes what the shards
// need to the file Config.Plan, and returns what they will send. Each shard then
// calls [Run] with that Plan. See docs/fleet.md.
func Prepare(ctx context.Context, cfg Config) (*Preview, error) {
	if err := cfg.validatePreparation(); err != nil {
		return nil, err
	}
	given := cfg
	shared, err := newSharedPlan(&cfg)
	if err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	conn, err := connect(&cfg)
	if err != nil {
		return nil, err
	}
	defer conn.pool.Close()
	// Before the cache is touched.
	if err := storage.CheckWritable(cfg.Plan, cfg.Force); err != nil {
		return nil, err
	}
	selected, err := newSelection(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer selected.close()
	given.From, given.To = selected.cfg.From, selected.cfg.To // real times are known only now
	shared.Settings = replayflag.Encode(&given)

	r := &run{selection: selected, target: &target{connection: conn}}
	preview, err := r.prepare(ctx)
	if errors.Is(err, context.Canceled) {
		return nil, fmt.Errorf("stopped before the plan was written: %w", err)
	} else if err != nil {
		return nil, err
	}
	if cfg.StartIn > 0 {
		shared.StartAt = time.Now().Add(cfg.StartIn + time.Second - 1).Truncate(time.Second).UTC()
	} else if !shared.StartAt.IsZero() && time.Now().After(shared.StartAt) {
		return nil, errors.New("--start-at passed while the cache was prepared; a time such as +2m counts from when that is done")
	}
	shared.keep(r)
	preview.Plan = &result.Prepared{File: cfg.Plan, ID: shared.ID, StartAt: known(shared.StartAt)}
	return preview, shared.write(ctx, cfg.Plan, cfg.Force)
}

func (r *run) prepare(ctx context.Context) (*Preview, error) {
	if err := r.fitToTarget(ctx); err != nil {
		return nil, err
	}
	ro := timed.NewRoster(r.plan, r.cfg.pace())
	if err := r.checkSkips(&ro.Tally); err != nil {
		return nil, err
	}
	if r.cfg.Shards > 0 {
		if _, err := r.deal(ro); err != nil {
			return nil, err
		}
	}
	if err := r.warmUp(ctx); err != nil {
		return nil, err
	}
	if err := r.prepareCache(ctx); err != nil {
		return nil, err
	}
	if len(r.evidence.Invalid) > 0 {
		return nil, errors.New(r.evidence.Invalid[0])
	}
	return r.preview(ctx, r.plan, r.loadContract())
}

func newSharedPlan(cfg *Config) (*sharedPlan, error) {
	if _, _, err := cfg.endpoint(); err != nil {
		return nil, err
	}
	return &sharedPlan{
		V: planVersion, ID: rand.Text()[:12], StartAt: cfg.StartAt.UTC(), Shards: cfg.Shards,
		Traces: locate(cfg.Traces), Secrets: cfg.secrets(),
	}, nil
}

// keep notes what the preparation found and did.
func (p *sharedPlan) keep(r *run) {
	t := r.target
	p.Hash, p.Salt, p.Command = r.workload.Hash, mix.Hex(r.plan.Salt), r.cfg.command()
	p.Deployment, p.Reset, p.Primed = r.deploymentContract(), r.reset, r.primed
	p.PrimedFor = &t.CacheTokens
	p.ColdStart, p.Warnings = t.coldStart, r.warnings
	p.Calibration, p.Models, p.Forcing, p.Salting = t.calibration, t.Models, t.Forcing, t.Salting
	for _, url := range r.cfg.Metrics {
		p.Metrics = append(p.Metrics, withoutSecrets(url))
	}
	for _, page := range t.monitor.Engines() {
		if slices.ContainsFunc(t.client.Replicas, func(c *server.Client) bool { return strings.HasPrefix(page, c.Endpoint.String()+"/") }) {
			p.Metrics = append(p.Metrics, page)
		}
	}
}

// secrets names what was given that a plan does not store, and that changes
// where a request goes or what it holds. A missing API key shows by itself.
func (c *Config) secrets() []string {
	var flags []string
	if holdsSecrets(c.Target) {
		flags = append(flags, "--target with its password or query")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Header)) {
		flags = append(flags, headerFlag(name))
	}
	if c.SaveReplies != nil {
		flags = append(flags, "--save-replies")
	}
	return flags
}
