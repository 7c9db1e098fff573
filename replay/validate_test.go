package replay

import (
	"errors"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/sim"
)

func TestBadSettingsAreRefusedByNameBeforeAnyRequest(t *testing.T) {
	site, traces, inf := listening(t, sim.Config{}), newTape(t).arrivals(0, time.Second).shape(), math.Inf(1)
	ramp := func(c Config) Config {
		c.RampUpStrategy, c.RampUpStartRPS, c.RampUpEndRPS = "linear", 1, 2
		return c
	}
	for _, c := range []struct {
		cfg  Config
		want string
	}{
		{Config{Speed: -1}, "--speed"},
		{Config{Speed: math.NaN()}, "--speed"},
		{Config{Speed: inf}, "--speed"},
		{Config{Speed: 1e-12}, "speed"},
		{Config{Speed: 1e-8, Loop: true, Limit: 1000}, "speed"},
		{Config{Rate: 1e-12}, "rate"},
		{Config{Users: 1e12}, "fewer"},
		{Config{Sample: 10}, "--sample"},
		{Config{Replicas: "6"}, "--replicas"},
		{Config{Cache: "tepid"}, "--cache"},
		{Config{SLO: []string{"ttft<2"}}, "--slo"},
		{Config{Header: http.Header{"X": {"a\nb"}}}, "--header"},
		{Config{Target: "ftp://127.0.0.1"}, "--target"},
		{Config{Rate: 1, Concurrency: 1}, "--rate --concurrency"},
		{Config{Rate: 1, Speed: 2}, "--rate --speed"},
		{ramp(Config{Rate: 1}), "--rate --ramp-up-strategy"},
		{ramp(Config{MaxGap: time.Second}), "--max-gap --ramp-up-strategy"},
		{Config{Concurrency: 1, Pacing: "causal"}, "--concurrency --pacing"},
		{Config{Concurrency: 1, MaxConcurrency: 1}, "--concurrency --max-concurrency"},
		{Config{Rate: inf, Burstiness: 2}, "--rate --burstiness"},
		{Config{Rate: inf, Loop: true, Duration: time.Second}, "--rate --loop"},
		{Config{Cache: "hot", History: "auto"}, "--cache --history"},
		{Config{Cache: "keep", SessionMode: "unique"}, "--cache --session-mode"},
		{Config{Cache: "warm", Concurrency: 1, Loop: true, Duration: time.Second}, "--cache --loop"},
		{Config{Burstiness: 2}, "--burstiness --rate"},
		{Config{RampUpStrategy: "linear"}, "--ramp-up-start-rps"},
		{Config{RampUpEndRPS: 2}, "--ramp-up-end-rps --ramp-up-strategy"},
		{Config{Loop: true}, "--loop --duration"},
		{Config{SessionMode: "shared"}, "--session-mode --users"},
		{Config{Filter: Filter{Peak: time.Second, From: time.Second}}, "--peak --from"},
		{Config{Filter: Filter{From: time.Second, To: time.Second}}, "--to --from"},
		{Config{Filter: Filter{PeakBy: "requests"}}, "--peak-by"},
		{Config{Filter: Filter{OnlyAPIs: []string{"images"}}}, "--only-api"},
	} {
		c.cfg.Traces = traces
		_, err := DryRun(t.Context(), site.aim(c.cfg))
		if !errors.Is(err, ErrConfig) {
			t.Errorf("%s: got %v, want a configuration error", c.want, err)
			continue
		}
		for word := range strings.FieldsSeq(c.want) {
			_ = site.refuses(c.cfg, word)
		}
		equal(t, "requests", len(site.received), 0)
	}
}

func TestAWrongTargetIsFoundBeforeAnyLoad(t *testing.T) {
	traces := newTape(t).arrivals(0).shape()
	for want, c := range map[string]struct {
		server sim.Config
		cfg    Config
	}{
		"wants an API key":           {sim.Config{APIKey: "k"}, Config{}},
		`pass --model "other"`:       {sim.Config{Model: "other"}, Config{}},
		`not serve the model "typo"`: {sim.Config{}, Config{Model: "typo"}},
		"see --too-long":             {sim.Config{}, Config{ContextLength: 10}},
		"no request of the trace":    {sim.Config{}, Config{Filter: Filter{From: time.Hour}}},
	} {
		c.cfg.Traces = traces
		_ = listening(t, c.server).refuses(c.cfg, want)
	}

	site := listening(t, sim.Config{})
	for _, traces := range [][]string{traces, {"testdata/chat.jsonl"}} { // the second names no model
		_ = site.refuses(Config{Traces: traces, Target: site.url + "/wrong"}, "check --target")
	}
}
