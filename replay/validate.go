package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// ErrConfig is matched, through errors.Is, by every error that a different
// Config would have avoided before the target was contacted.
var ErrConfig = errors.New("bad replay configuration")

type configError string

func (e configError) Error() string      { return string(e) }
func (configError) Is(target error) bool { return target == ErrConfig }

func configErrorf(format string, args ...any) error { return configError(fmt.Sprintf(format, args...)) }

// validate refuses, by name, any setting that would be wrong or have no effect.
func (c *Config) validate() error {
	if len(c.Traces) == 0 {
		return configErrorf("name a trace: a file, a directory, or - for standard input")
	}
	for _, check := range []func() error{c.checkValues, c.checkHeaders, c.checkRecord, c.checkReplies, c.checkConflicts, c.checkCompanions} {
		if err := check(); err != nil {
			return err
		}
	}
	_, err := c.objectives()
	return err
}

// complete validates a run's configuration. A shard's is filled in from its plan, which is returned.
func (c *Config) complete(ctx context.Context) (shared *sharedPlan, err error) {
	c.nameWorkload()
	switch {
	case c.Plan != "":
		shared, err = c.join(ctx)
	case c.Shards != 0 || c.Shard != 0:
		err = configErrorf("shards need a --plan, which 'tokentape replay TRACE --target URL --prepare PLAN' writes")
	case !c.StartAt.IsZero() || c.StartIn != 0:
		err = configErrorf("--start-at needs --prepare or --plan")
	}
	if err != nil {
		return nil, err
	}
	return shared, c.validate()
}

// checkOffline checks all that can be checked with no server, and needs no target.
func (c *Config) checkOffline(ctx context.Context) error {
	if _, err := c.complete(ctx); err != nil {
		return err
	}
	if c.Target != "" {
		if _, _, err := c.endpoint(); err != nil {
			return err
		}
	}
	return rundir.CheckAttachments(c.Attach)
}

func (c *Config) validatePreparation() error {
	c.nameWorkload()
	switch {
	case c.Plan == "":
		return configErrorf("name the plan to write, such as --prepare plan.json")
	case c.Out != "", len(c.Attach) > 0:
		return configErrorf("--prepare measures nothing; give --out and --attach to the shards")
	case c.Shard != 0 || c.Shards < 0:
		return configErrorf("--prepare is for all the shards; give --shard to each of them")
	case c.StartIn < 0, c.StartIn > 0 && !c.StartAt.IsZero(), !c.StartAt.IsZero() && time.Now().After(c.StartAt):
		return configErrorf("--start-at must be one time in the future, such as +2m")
	}
	return cmp.Or(c.validate(), c.checkDivisible())
}

func (c *Config) checkShard() error {
	switch {
	case c.Shards < 1:
		return configErrorf("--plan needs --shard I/N, or --shards N in an Indexed Job")
	case c.Shard < 0 || c.Shard >= c.Shards:
		return configErrorf("there is no shard %d of %d; they are counted from 0", c.Shard, c.Shards)
	case c.StartIn != 0:
		return configErrorf("a shard's --start-at cannot count from now, since each starts at another moment; give the time, or give it to --prepare")
	case len(c.Labels) > 0:
		return configErrorf("--label describes the whole run; give it to --prepare")
	}
	return nil
}

// checkDivisible refuses what shards could do only by talking to each other.
func (c *Config) checkDivisible() error {
	switch {
	case c.Repeat > 1:
		return configErrorf("--repeat does not work in shards, since each repeat needs a salt and priming of its own; prepare a plan for each")
	case c.FailFast:
		return configErrorf("--fail-fast does not work in shards, since objectives are judged when they are merged")
	case c.Concurrency > 0 && c.Concurrency < c.Shards:
		return configErrorf("--concurrency is a total, and %d cannot be divided among %d shards", c.Concurrency, c.Shards)
	case c.MaxConcurrency > 0 && c.MaxConcurrency < c.Shards:
		return configErrorf("--max-concurrency is a total, and %d cannot be divided among %d shards", c.MaxConcurrency, c.Shards)
	}
	return nil
}

func (c *Config) objectives() ([]evaluate.Objective, error) {
	var objectives []evaluate.Objective
	for _, text := range c.SLO {
		o, err := evaluate.ParseObjective(text)
		if err != nil {
			return nil, configErrorf("--slo %v", err)
		}
		objectives = append(objectives, o)
	}
	return objectives, nil
}

func (c *Config) checkValues() error {
	if err := schedule.Check(schedule.Filter(c.Filter)); err != nil {
		return configError(err.Error())
	}
	if _, err := schedule.ParseClassUsers(c.ClassUsers); err != nil {
		return configError(err.Error())
	}
	if err := replayflag.Check(c); err != nil {
		return configError(err.Error())
	}
	if _, _, ok := schedule.ParseReplicas(c.Replicas); !ok {
		return configErrorf("write --replicas as RECORDED:REPLAYED, such as 6:1")
	}
	return nil
}

// checkHeaders never quotes a header, not even its name: a key pasted in the
// wrong place ends up there.
func (c *Config) checkHeaders() error {
	for name, values := range c.Header {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, "")) {
			return configErrorf("a --header is not valid HTTP; write it like 'X-Route: blue'")
		}
	}
	if c.SessionHeader != "" && !httpguts.ValidHeaderFieldName(c.SessionHeader) {
		return configErrorf("--session-header takes a header's name, such as X-User-Id")
	}
	if !httpguts.ValidHeaderFieldValue(c.APIKey) {
		return configErrorf("the API key holds a line break or another control character")
	}
	return nil
}

// checkRecord covers what only describes the run.
func (c *Config) checkRecord() error {
	if _, known := rundir.ParseQuestion(c.Question); !known && c.Question != "" {
		return configErrorf("--question cannot be %q; choose from expected-demand, capacity, regression, overhead", c.Question)
	}
	for name := range c.Labels {
		// Not quoted: this is a command line pasted without a name, and can hold a key.
		if strings.Contains(rundir.LabelKey(name), "__") || rundir.Scrub(name) != name {
			return configErrorf("a --label has no name; write it like server_command='vllm serve ...'")
		}
	}
	for _, url := range c.Metrics {
		if _, _, err := server.ParseMetricsURL(url); err != nil {
			return configErrorf("--metrics: %v", err)
		}
	}
	_, err := c.replicaEndpoints()
	return err
}

// setting is a flag, or a flag and a value, and whether the user gave it.
type setting struct {
	name string
	on   bool
}

func (c *Config) checkConflicts() error {
	var (
		rate        = setting{"--rate", c.Rate > 0}
		ramp        = setting{"--ramp-up-strategy", c.RampUpStrategy != ""}
		concurrency = setting{"--concurrency", c.Concurrency > 0}
		timers      = []setting{rate, ramp, concurrency}
		endless     = c.Loop && c.Limit == 0
		bending     setting
	)
	if given := replayflag.Given(c, replayflag.BendsTimes); len(given) > 0 {
		bending = setting{given[0], true}
	}
	for _, conflict := range []struct {
		one    setting
		others []setting
		why    string
	}{
		{rate, []setting{ramp, concurrency}, "each decides when requests are sent"},
		{ramp, []setting{concurrency}, "each decides when requests are sent"},
		{bending, timers, "the second ignores the recorded times"},
		{concurrency, []setting{{"--max-concurrency", c.MaxConcurrency > 0}}, "a closed loop is its own cap"},
		{
			setting{"--rate inf", math.IsInf(c.Rate, 1)},
			[]setting{{"--burstiness", c.Burstiness > 0}, {"--loop without --limit", endless}},
			"all requests are sent at once",
		},
		{
			setting{"--cache hot", c.Cache == plan.CacheHot}, []setting{{"--history auto", c.History == historyAuto}},
			"a prompt cannot be primed before its history is generated",
		},
		{
			setting{"--cache keep", c.Cache == plan.CacheKeep}, []setting{{"--session-mode unique", c.SessionMode == plan.SessionsUnique}},
			"one means no salt and the other a salt for each session",
		},
		{
			setting{"--cache " + c.Cache, c.primes()},
			[]setting{{"--concurrency --loop without --limit", endless && concurrency.on && c.Duration > 0}},
			"passes of unknown number cannot be primed",
		},
	} {
		for _, other := range conflict.others {
			if conflict.one.on && other.on {
				return configErrorf("%s and %s cannot be combined: %s", conflict.one.name, other.name, conflict.why)
			}
		}
	}
	return nil
}

func (c *Config) checkCompanions() error {
	ramp := setting{"--ramp-up-strategy", c.RampUpStrategy != ""}
	for _, pair := range [][2]setting{
		{{"--burstiness", c.Burstiness > 0}, {"--rate or --ramp-up-strategy", c.Rate > 0 || ramp.on}},
		{ramp, {"--ramp-up-start-rps and --ramp-up-end-rps", c.RampUpStartRPS > 0 && c.RampUpEndRPS > 0}},
		{{"--ramp-up-start-rps", c.RampUpStartRPS > 0}, ramp},
		{{"--ramp-up-end-rps", c.RampUpEndRPS > 0}, ramp},
		{{"--fail-fast", c.FailFast}, {"--slo", len(c.SLO) > 0}},
		{{"--loop", c.Loop}, {"--duration or --limit", c.Duration > 0 || c.Limit > 0}},
		{{"--session-mode shared", c.SessionMode == plan.SessionsShared}, {"copies to share: --users above 1x", c.mostCopies() > 1}},
	} {
		if pair[0].on && !pair[1].on {
			return configErrorf("%s needs %s", pair[0].name, pair[1].name)
		}
	}
	return nil
}
