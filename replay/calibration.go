package replay

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// calibration is the target's answers to the probes of its chat templates. Many
// probes recur, and a shard sizes its prompts from these without sending any.
type calibration struct {
	Seed   hexNumber         `json:"seed"`
	Tokens map[hexNumber]int `json:"prompt_tokens"` // by probe
}

// Answers that are no count.
const (
	probeRefused = -1
	probeNoUsage = -2
)

// counter answers from what is known, and otherwise asks.
func (c *calibration) counter(model string, ask workload.Counter) workload.Counter {
	return func(probe *api.Request) (int, error) {
		key := hexNumber(mix.Of(mix.String(model), mix.String(probe.API.Name), mix.String(string(probe.Encode()))))
		switch tokens, known := c.Tokens[key]; {
		case tokens == probeRefused:
			return 0, workload.ErrRefused
		case tokens == probeNoUsage:
			return 0, server.ErrNoUsage
		case known:
			return tokens, nil
		}
		tokens, err := ask(probe)
		switch {
		case err == nil:
			c.Tokens[key] = tokens
		case errors.Is(err, workload.ErrRefused):
			c.Tokens[key] = probeRefused
		case errors.Is(err, server.ErrNoUsage):
			c.Tokens[key] = probeNoUsage
		}
		return tokens, err
	}
}

// calibrate learns each template's overhead and sizes the plan for it.
func (r *replayer) calibrate(ctx context.Context, templates []*workload.Template) error {
	t := r.target
	t.forcing, t.calibration = api.ForceMinTokens, calibration{hexNumber(rand.Uint64()), map[hexNumber]int{}}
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
			r.evidence.ColdStart = cmp.Or(r.evidence.ColdStart, &result.ColdStart{Probe: new(millis(time.Since(began)))})
			t.forcing = min(t.forcing, forcing)
		}
		if err := r.fitTemplate(template, func(probe *api.Request) (int, error) { return prober.Count(ctx, probe) }); err != nil {
			return err
		}
	}
	if t.forcing == api.ForceLimit && r.cfg.OutputLength == asRecorded {
		r.warnf("the target refuses ignore_eos, so replies can be shorter than recorded")
	}
	r.plan.Size()
	return nil
}

// recalibrate sizes the plan from the answers that another process got.
func (r *replayer) recalibrate(templates []*workload.Template) error {
	for _, template := range templates {
		if err := r.fitTemplate(template, func(*api.Request) (int, error) {
			return 0, errors.New("the plan lacks a probe that this release needs; prepare it with the release that the shards run")
		}); err != nil {
			return err
		}
	}
	r.plan.Size()
	return nil
}

func (r *replayer) fitTemplate(template *workload.Template, ask workload.Counter) error {
	t := r.target
	model := t.models[template.Model]
	template.Context = model.Context
	warnings, err := template.Calibrate(t.calibration.counter(model.Name, ask), uint64(t.calibration.Seed))
	if errors.Is(err, server.ErrNoUsage) {
		warnings, err = []string{"the target reports no token counts, so prompts are longer than recorded by its chat template"}, nil
	}
	for _, warning := range warnings {
		r.warnf("%s", warning)
	}
	return err
}
