package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload"
)

// target is the server under test, and what probing it has shown.
type target struct {
	client  *server.Client
	pool    *server.Pool
	info    *server.Info
	monitor *server.Monitor
	probers []server.Prober         // one for each API and model in use
	models  map[string]server.Model // by recorded name
	forcing api.Forcing
	salting workload.Salting
	block   int // zero if unknown

	calibration calibration
}

func newTarget(cfg *Config) (*target, error) {
	if cfg.Target == "" {
		return nil, configErrorf("name the server with --target, such as --target http://127.0.0.1:8000")
	}
	endpoint, err := transport.ParseEndpoint(cfg.Target)
	if err != nil {
		return nil, configErrorf("--target: %v", err)
	}
	roots, err := transport.LoadRoots(cfg.CAFile)
	if err != nil {
		return nil, configErrorf("--ca-file: %v", err)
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
	return &target{client: client, pool: pool, models: map[string]server.Model{}}, nil
}

// probe checks the target and fits the plan to it. It sends only one-token requests.
func (r *replayer) probe(ctx context.Context) (err error) {
	if err := r.waitReady(ctx); err != nil {
		return err
	}
	t := r.target
	stop := r.log.Follow(func() string { return "probing " + t.client.Endpoint.String() })
	defer stop()
	if t.info, err = t.client.Discover(ctx); err != nil {
		return err
	}
	t.monitor = t.client.NewMonitor(ctx, r.cfg.Metrics)
	_, block := t.monitor.CacheSettings()
	t.block = cmp.Or(r.cfg.BlockSize, t.info.BlockSize, block)

	templates, models, text := r.inUse()
	for _, model := range models {
		if err := r.chooseModel(model); err != nil {
			return err
		}
	}
	if len(templates) == 0 {
		return nil // checkSkips says why
	}
	if err := r.calibrate(ctx, templates); err != nil {
		return err
	}
	return r.probeCache(ctx, text)
}

// inUse lists the templates and recorded models of the requests that can be
// sent, and reports whether any holds real text.
func (r *replayer) inUse() (templates []*workload.Template, models []string, text bool) {
	for item := range r.schedule.All() {
		if item.Skip != "" {
			continue
		}
		if !slices.Contains(templates, item.Template()) {
			templates = append(templates, item.Template())
		}
		if !slices.Contains(models, item.Model) {
			models = append(models, item.Model)
		}
		text = text || item.Text
	}
	return templates, models, text
}

func (r *replayer) waitReady(ctx context.Context) error {
	client := r.target.client
	if r.cfg.WaitReady == 0 {
		return nil
	}
	stop := r.log.Follow(func() string { return "waiting for " + client.Endpoint.String() })
	defer stop()
	if !client.WaitReady(ctx, r.cfg.Model, r.cfg.WaitReady) {
		return cmp.Or(ctx.Err(), fmt.Errorf("%s was not ready after %s; check --target, --model and the server's log, or raise --wait-ready", client.Endpoint, r.cfg.WaitReady))
	}
	return nil
}

// chooseModel decides which of the target's models stands for a recorded one.
func (r *replayer) chooseModel(recorded string) error {
	t := r.target
	if _, chosen := t.models[recorded]; chosen {
		return nil
	}
	name, offered := cmp.Or(r.cfg.Model, recorded), t.info.Models
	if r.cfg.Model == "" && !readable(recorded) {
		switch name = r.soleModel(); {
		case name != "":
		case t.info.NoListing:
			return fmt.Errorf("%s has no /v1/models (HTTP 404); check --target, or if it is right, pass --model", t.client.Endpoint)
		default:
			return fmt.Errorf("the trace does not name the model of some requests; pass --model%s", listModels(offered, ", one of "))
		}
	}
	model := t.info.Find(name)
	switch {
	case model != nil:
	case len(offered) == 0:
		model = &server.Model{Name: name} // the first probe will tell
	case r.cfg.Model != "":
		return fmt.Errorf("%s does not serve the model %q; set --model to%s", t.client.Endpoint, name, listModels(offered, " one of "))
	default:
		return fmt.Errorf("the trace was recorded for the model %q, which %s does not serve; pass --model%s", name, t.client.Endpoint, listModels(offered, ", one of "))
	}
	t.models[recorded] = server.Model{Name: name, Context: cmp.Or(r.cfg.ContextLength, model.Context)}
	return nil
}

func readable(model string) bool {
	return model != "" && !strings.HasPrefix(model, trace.UnservedPrefix)
}

// soleModel is the only model that the target serves, else the only one that
// the trace names, else empty.
func (r *replayer) soleModel() string {
	if offered := r.target.info.Models; len(offered) == 1 {
		return offered[0].Name
	}
	var sole string
	for _, t := range r.plan.Templates {
		if readable(t.Model) {
			if sole != "" && sole != t.Model {
				return ""
			}
			sole = t.Model
		}
	}
	return sole
}

func listModels(models []server.Model, several string) string {
	var names []string
	for _, m := range models[:min(len(models), 5)] {
		names = append(names, strconv.Quote(m.Name))
	}
	switch len(models) {
	case 0:
		return ""
	case 1:
		return " " + names[0]
	case len(names):
		return several + strings.Join(names, ", ")
	default:
		return several + strings.Join(names, ", ") + " and those at /v1/models"
	}
}

// probeCache finds how to salt real text, and the cache's block if the server did not tell.
func (r *replayer) probeCache(ctx context.Context, text bool) error {
	t := r.target
	t.salting = workload.SaltField
	for _, prober := range t.probers {
		if !text && t.block > 0 {
			break
		}
		// Each API is probed, since releases differ in which of them take a salt.
		cache, err := prober.Cache(ctx)
		if err != nil && !errors.Is(err, workload.ErrRefused) {
			return err
		}
		// Pooling replies report no hits to test a salt by, and most pooling models cache nothing.
		if !cache.SaltWorks && (!prober.API.Pools || cache.SaltRefused || cache.Hits) {
			t.salting = workload.SaltMarker
		}
		if cache.ToTheToken && t.block == 0 {
			t.block = 1
		}
		if !text {
			break
		}
	}
	return nil
}
