package replay

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

// connection is the way to the server under test. The caller closes its pool.
type connection struct {
	client *server.Client
	pool   *server.Pool
}

func (c *Config) endpoint() (*transport.Endpoint, *x509.CertPool, error) {
	if c.Target == "" {
		return nil, nil, configErrorf("name the server with --target, such as --target http://127.0.0.1:8000")
	}
	endpoint, err := transport.ParseEndpoint(c.Target)
	if err != nil {
		return nil, nil, configErrorf("--target: %v", err)
	}
	roots, err := transport.LoadRoots(c.CAFile)
	if err != nil {
		return nil, nil, configErrorf("--ca-file: %v", err)
	}
	return endpoint, roots, nil
}

// connect opens no socket yet.
func connect(cfg *Config) (connection, error) {
	endpoint, roots, err := cfg.endpoint()
	if err != nil {
		return connection{}, err
	}
	pool := server.NewPool(endpoint, roots)
	client := &server.Client{
		Endpoint: endpoint, Transport: pool,
		APIKey: cfg.APIKey, Header: cfg.Header, SessionHeader: cfg.SessionHeader,
		Limits: transport.Limits{FirstByte: cfg.FirstByteTimeout, Idle: cfg.IdleTimeout},
	}
	if cfg.transport != nil {
		client.Transport = cfg.transport
	}
	replicas, _ := cfg.replicaEndpoints() // validated
	for _, replica := range replicas {
		client.Replicas = append(client.Replicas, client.At(replica))
	}
	return connection{client, pool}, nil
}

// target is the server under test, and what probing it has shown.
type target struct {
	connection
	plan.Target
	info        *server.Info
	monitor     *server.Monitor
	replicas    int             // behind it, as far as is known; zero in a shard
	probers     []server.Prober // one for each API and model in use
	calibration plan.Calibration
	renderings  map[*workload.Template]workload.Rendering
	coldStart   *result.ColdStart
}

// probe checks the target, and learns what a plan needs. It sends only requests for a token or two.
func (t *target) probe(ctx context.Context, s *selection) (err error) {
	if err := t.waitReady(ctx, s); err != nil {
		return err
	}
	defer s.log.Follow(func() string { return "probing " + t.client.Endpoint.String() })()
	if t.info, err = t.client.Discover(ctx); err != nil {
		return err
	}
	for _, page := range t.info.Unanswered {
		s.warnf("the target kept answering %s with HTTP 429 or 5xx, so what that page tells about it is unknown", page)
	}
	if t.monitor = t.client.NoMonitor(); !t.info.Router {
		t.watch(ctx, s)
	}
	_, block := t.monitor.CacheSettings()
	t.BlockSize = cmp.Or(s.cfg.BlockSize, t.info.BlockSize, block)
	t.CacheTokens = cmp.Or(s.cfg.CacheTokens, t.monitor.CacheTokens())
	t.countReplicas(ctx, s)

	templates, models, text := s.inUse()
	t.Models = map[string]plan.Model{}
	for _, model := range models {
		if err := t.chooseModel(s, model); err != nil {
			return err
		}
	}
	if len(templates) == 0 {
		return nil // checkSkips says why
	}
	if err := t.calibrate(ctx, s, templates); err != nil {
		return err
	}
	if t.info.Router {
		t.watch(ctx, s) // the probes have made it load the models
	}
	if err := t.checkReplicas(ctx, s); err != nil {
		return err
	}
	return t.probeCache(ctx, text)
}

// watch finds the target's metrics.
func (t *target) watch(ctx context.Context, s *selection) {
	var routed []string
	if t.info.Router {
		for _, model := range t.Models {
			routed = append(routed, model.Name)
		}
		slices.Sort(routed)
	}
	t.monitor = t.client.NewMonitor(ctx, s.cfg.Metrics, routed...)
}

func (t *target) waitReady(ctx context.Context, s *selection) error {
	if s.cfg.WaitReady == 0 {
		return nil
	}
	defer s.log.Follow(func() string { return "waiting for " + t.client.Endpoint.String() })()
	if !t.client.WaitReady(ctx, s.cfg.Model, s.cfg.WaitReady) {
		return cmp.Or(ctx.Err(), fmt.Errorf("%s was not ready after %s; check --target, --model and the server's log, or raise --wait-ready", t.client.Endpoint, s.cfg.WaitReady))
	}
	return nil
}

// calibrate learns how far a reply's length can be forced, and each template's overhead.
func (t *target) calibrate(ctx context.Context, s *selection, templates []*workload.Template) error {
	t.Forcing, t.calibration = api.ForceMinTokens, plan.NewCalibration()
	for _, template := range templates {
		if err := t.chooseModel(s, template.Model); err != nil {
			return err
		}
		prober := server.Prober{Client: t.client, API: template.API, Model: server.Model(t.Models[template.Model]), Block: t.BlockSize, Replicas: t.replicas}
		if !slices.Contains(t.probers, prober) {
			t.probers = append(t.probers, prober)
			began := time.Now()
			forcing, err := prober.Forcing(ctx)
			if err != nil {
				return err
			}
			if t.coldStart == nil {
				t.coldStart = &result.ColdStart{Probe: new(plan.Millis(time.Since(began)))}
			}
			t.Forcing = min(t.Forcing, forcing)
		}
		ask := func(probe *api.Request) (int, error) { return prober.Count(ctx, probe) }
		if err := t.learnRendering(s, template, ask); err != nil {
			return err
		}
	}
	if t.Forcing == api.ForceLimit && s.cfg.OutputLength == asRecorded {
		s.warnf("the target refuses ignore_eos, so replies can be shorter than recorded")
	}
	return nil
}

func (t *target) learnRendering(s *selection, template *workload.Template, ask workload.Counter) error {
	rendering, warnings, err := t.calibration.Rendering(template, t.Models[template.Model], ask)
	if err != nil {
		return err
	}
	if t.renderings == nil {
		t.renderings = map[*workload.Template]workload.Rendering{}
	}
	t.renderings[template] = rendering
	s.warn(warnings...)
	return nil
}

// probeCache finds how to salt real text, and the cache's block if the server did not tell.
func (t *target) probeCache(ctx context.Context, text bool) error {
	t.Salting = workload.SaltField
	for _, prober := range t.probers {
		if !text && t.BlockSize > 0 {
			break
		}
		// Each API is probed, since releases differ in which of them take a salt.
		cache, err := prober.Cache(ctx)
		if err != nil && !errors.Is(err, workload.ErrRefused) {
			return err
		}
		// Pooling replies report no hits to test a salt by, and most pooling models cache nothing.
		if !cache.SaltWorks && (!prober.API.Pools || cache.SaltRefused || cache.Hits) {
			t.Salting = workload.SaltMarker
		}
		if cache.ToTheToken && t.BlockSize == 0 {
			t.BlockSize = 1
		}
		if !text {
			break
		}
	}
	return nil
}
