package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/run"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload"
)

// target is the server under test, and what probing it has shown.
type target struct {
	client  *server.Client
	close   func()
	info    *server.Info
	monitor *server.Monitor
	probers []server.Prober         // one for each API and model in use
	models  map[string]server.Model // by recorded name
	forcing api.Forcing
	salting workload.Salting
	block   int // zero if unknown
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
	pool := transport.NewPoolTrusting(roots)
	client := &server.Client{
		Endpoint: endpoint, Transport: pool,
		APIKey: cfg.APIKey, Header: cfg.Header, SessionHeader: cfg.SessionHeader,
		Limits: transport.Limits{FirstByte: cfg.FirstByteTimeout, Idle: cfg.IdleTimeout},
	}
	if cfg.transport != nil {
		client.Transport = cfg.transport
	}
	return &target{client: client, close: pool.CloseIdleConnections, models: map[string]server.Model{}}, nil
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

	var templates []*workload.Template
	var text bool
	for item := range r.schedule.All() {
		if item.Skip == "" && !slices.Contains(templates, item.Template()) {
			templates = append(templates, item.Template())
		}
		if item.Skip == "" {
			text = text || item.Text
			if err := r.chooseModel(item.Model); err != nil {
				return err
			}
		}
	}
	if len(templates) == 0 {
		return nil // checkJobs says why
	}
	if err := r.calibrate(ctx, templates); err != nil {
		return err
	}
	return r.probeCache(ctx, text)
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

// calibrate learns each template's overhead and sizes the plan for it.
func (r *replayer) calibrate(ctx context.Context, templates []*workload.Template) error {
	t := r.target
	t.forcing = api.ForceMinTokens
	seed, counted := rand.Uint64(), map[string]int{}
	for _, template := range templates {
		if err := r.chooseModel(template.Model); err != nil {
			return err
		}
		prober := server.Prober{Client: t.client, API: template.API, Model: t.models[template.Model], Block: t.block}
		if !slices.Contains(t.probers, prober) {
			t.probers = append(t.probers, prober)
			began := time.Now()
			forcing, err := prober.Forcing(ctx)
			if err != nil {
				return err
			}
			if r.evidence.ColdStart == nil {
				r.evidence.ColdStart = &run.ColdStart{Probe: new(millis(time.Since(began)))}
			}
			t.forcing = min(t.forcing, forcing)
		}

		template.Context = prober.Model.Context
		warnings, err := template.Calibrate(func(probe *api.Request) (tokens int, err error) {
			// Many probes recur, within a template and between them.
			key := prober.Model.Name + string(probe.Encode())
			if tokens = counted[key]; tokens == 0 {
				tokens, err = prober.Count(ctx, probe)
				counted[key] = tokens
			}
			return tokens, err
		}, seed)
		if errors.Is(err, server.ErrNoUsage) {
			warnings = []string{"the target reports no token counts, so prompts are longer than recorded by its chat template"}
		} else if err != nil {
			return err
		}
		for _, warning := range warnings {
			r.warnf("%s", warning)
		}
	}
	if t.forcing == api.ForceLimit && r.cfg.OutputLength == asRecorded {
		r.warnf("the target refuses ignore_eos, so replies can be shorter than recorded")
	}
	r.plan.Size()
	return nil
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
