// Package predict says what a replay would measure, without a server: the cache's hits from
// the trace alone, and latencies from a model that is fitted to measured timings. Start with [Predict].
package predict

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/predict/modelsize"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay"
)

// Limits of a question.
const (
	MostReplicas  = 1024
	mostScenarios = 2000
)

// Options describe a question. Their lists multiply into scenarios.
type Options struct {
	// Replay is the traffic, without Users and Speed. Its Command begins each one that confirms a scenario.
	Replay        replay.Config
	Users, Speeds []float64
	// Traces is a command that replays the same traces with no other flag.
	Traces string

	Basis
	CacheOnly bool

	CacheSizes, OffloadSizes []modelsize.Size
	ModelConfig              string
	Fleets                   []int
	Routings                 []string
	MaxSeqs, BatchedTokens   []int

	Demand      float64 // a multiple of the recorded traffic
	Headroom    float64
	CostPerHour float64 // of one replica

	Curves bool // also work out what the page's charts show
}

// Basis is where a replica's costs come from. With neither field set, it is the trace's own timings.
type Basis struct {
	Calibrate []string // traces and runs
	Profile   string
}

// Check names the flag at fault if both are set.
func (b Basis) Check() error {
	if b.Profile != "" && len(b.Calibrate) > 0 {
		return errors.New("--profile and --calibrate cannot be combined: a profile is a calibration that was saved")
	}
	return nil
}

// Check names the flag at fault if the options make no sense.
func (o *Options) Check() error {
	c := &o.Replay
	scenarios := 1
	for _, n := range []int{len(o.Users), len(o.Speeds), len(o.CacheSizes), len(o.OffloadSizes), len(o.Fleets), len(o.Routings), len(o.MaxSeqs), len(o.BatchedTokens)} {
		scenarios = min(scenarios*max(1, n), mostScenarios+1)
	}
	switch asks := o.Demand > 0 || o.CostPerHour > 0; {
	case scenarios > mostScenarios:
		return fmt.Errorf("the lists multiply into more than %d scenarios; shorten some", mostScenarios)
	case slices.ContainsFunc(o.Fleets, func(n int) bool { return n > MostReplicas }):
		return fmt.Errorf("--fleet can be at most %d", MostReplicas)
	case slices.Contains(o.CacheSizes, modelsize.Size{}):
		return errors.New("--cache-tokens must be above zero; inf is a cache without a limit")
	case slices.Contains(o.OffloadSizes, modelsize.Size{Unlimited: true}):
		return errors.New("--offload-tokens needs a size; --cache-tokens inf shows a cache without a limit")
	case o.CacheOnly && len(c.SLO) > 0:
		return errors.New("--slo and --cache-only cannot be combined: objectives are about time")
	case o.CacheOnly && len(o.MaxSeqs)+len(o.BatchedTokens) > 0:
		return errors.New("--max-num-seqs and --max-num-batched-tokens have no effect under --cache-only, which serves each request at once")
	case asks && len(c.SLO) == 0:
		return errors.New("--demand and --cost-per-hour need an objective to meet, like --slo 'ttft.p95<2s'")
	case asks && (!recordedTimes(c) || c.MaxConcurrency > 0):
		return errors.New("--demand and --cost-per-hour multiply the recorded traffic, so leave out --rate, --concurrency, --max-concurrency and --ramp-up-strategy")
	case o.Headroom < 0 || o.Headroom >= 1:
		return errors.New("--headroom is a share below 100%, such as 20%")
	}
	return o.Basis.Check()
}

func recordedTimes(c *replay.Config) bool {
	return c.Rate == 0 && c.Concurrency == 0 && c.RampUpStrategy == ""
}

// loads lists the traffic of each combination of users and speed.
func (o *Options) loads() (loads []replay.Config) {
	for _, users := range orElse(o.Users, 0) {
		for _, speed := range orElse(o.Speeds, 0) {
			c := o.Replay
			c.Users, c.Speed = users, speed
			loads = append(loads, c)
		}
	}
	return loads
}

func orElse[T any](list []T, otherwise ...T) []T {
	if len(list) > 0 {
		return list
	}
	return otherwise
}

// share is how much of the recorded traffic is sent at 1x users.
func share(c *replay.Config) float64 {
	recorded, replayed, _ := schedule.ParseReplicas(c.Replicas) // replay has checked it
	return cmp.Or(c.Sample, 1) * cmp.Or(c.Speed, 1) * replayed / recorded
}

// searchedRoutings are tried for an answer if none is given. Of equals the first is named.
var searchedRoutings = []string{cachemodel.RoundRobin, cachemodel.LeastLoaded, cachemodel.BySession, cachemodel.ByPrefix}
