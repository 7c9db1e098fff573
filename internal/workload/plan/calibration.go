package plan

import (
	"errors"
	"math/rand/v2"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/workload"
)

// Calibration is a target's answers to the probes of its chat templates. Many
// probes recur, and a shard sizes its prompts from these without sending any.
type Calibration struct {
	Seed   mix.Hex         `json:"seed"`
	Tokens map[mix.Hex]int `json:"prompt_tokens"` // by probe
}

// Answers that are no count.
const (
	probeRefused = -1
	probeNoUsage = -2
)

// NewCalibration has no answers yet, and probes that no server has seen.
func NewCalibration() Calibration {
	return Calibration{Seed: mix.Hex(rand.Uint64()), Tokens: map[mix.Hex]int{}}
}

// Rendering works out how a model renders a template. It asks only for the answers that it lacks.
func (c *Calibration) Rendering(template *workload.Template, model Model, ask workload.Counter) (workload.Rendering, []string, error) {
	rendering, warnings, err := template.Calibrate(c.counter(model.Name, ask), uint64(c.Seed))
	if errors.Is(err, workload.ErrNoUsage) {
		warnings, err = []string{"the target reports no token counts, so prompts are longer than recorded by its chat template"}, nil
	}
	rendering.Context = model.Context
	return rendering, warnings, err
}

func (c *Calibration) counter(model string, ask workload.Counter) workload.Counter {
	return func(probe *api.Request) (int, error) {
		key := mix.Hex(mix.Of(mix.String(model), mix.String(probe.API.Name), mix.String(string(probe.Encode()))))
		switch tokens, known := c.Tokens[key]; {
		case tokens == probeRefused:
			return 0, workload.ErrRefused
		case tokens == probeNoUsage:
			return 0, workload.ErrNoUsage
		case known:
			return tokens, nil
		}
		tokens, err := ask(probe)
		switch {
		case err == nil:
			c.Tokens[key] = tokens
		case errors.Is(err, workload.ErrRefused):
			c.Tokens[key] = probeRefused
		case errors.Is(err, workload.ErrNoUsage):
			c.Tokens[key] = probeNoUsage
		}
		return tokens, err
	}
}
