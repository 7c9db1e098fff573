package predict

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/replay/result"
)

// Scenario is some traffic on some deployment, and what is predicted of it.
type Scenario struct {
	Users         float64 `json:"users"`
	Speed         float64 `json:"speed"`
	Fleet         int     `json:"fleet"`
	Routing       string  `json:"routing"`
	CacheTokens   *int    `json:"cache_tokens"` // of each replica; null is no limit
	OffloadTokens int     `json:"offload_tokens"`
	BlockSize     int     `json:"block_size"`
	MaxSeqs       int     `json:"max_num_seqs"`
	BatchedTokens int     `json:"max_num_batched_tokens"`

	Hits

	// The rest needs timings.
	Summary *result.Summary `json:"summary"`
	// Range has the 90% range of each latency, such as "ttft_ms.p95", and null for one that no request has.
	Range        map[string]*[2]float64 `json:"range"`
	Preemptions  *int                   `json:"preemptions"`
	Extrapolated []string               `json:"extrapolated"`
	Objectives   *result.Objectives     `json:"objectives"`
	// MeetsSLO also needs a queue that does not grow. It is null without objectives, and from a fit that is poor in what they limit.
	MeetsSLO *bool `json:"meets_slo"`
	// CloseCall is set if the verdict differs at one end of the range.
	CloseCall bool `json:"close_call"`

	Command string `json:"command"`

	traffic    *traffic
	deployment engine.Deployment
	demand     fit.Demand
	shares     stats.Sample // cached, at the likeliest costs and at both ends of the range
}

// ranged are the metrics that have a range.
var ranged = []*metric.Metric{metric.TTFT, metric.TPOT, metric.E2E}

func figure(m *metric.Metric, percentile string) string { return m.Name + "_ms." + percentile }

func percentile(d *result.Distribution, name string) *float64 {
	return map[string]*float64{"p50": d.P50, "p95": d.P95, "p99": d.P99}[name]
}

// scenario predicts the hits alone if there is no profile.
func (t *traffic) scenario(ctx context.Context, d engine.Deployment, profile *fit.Profile) (s *Scenario, err error) {
	s = &Scenario{
		Users: cmp.Or(t.cfg.Users, 1), Speed: cmp.Or(t.cfg.Speed, 1), Fleet: d.Fleet, Routing: d.Routing, OffloadTokens: d.OffloadTokens,
		BlockSize: d.BlockSize, MaxSeqs: d.MaxSeqs, BatchedTokens: d.BatchedTokens, Extrapolated: []string{},
		Command: t.command(), traffic: t, deployment: d,
	}
	if d.CacheTokens > 0 {
		s.CacheTokens = &d.CacheTokens
	}
	if profile == nil {
		s.Hits, err = t.instant(ctx, d)
		return s, err
	}

	likeliest, err := t.play(ctx, d, t.likeliest(profile), true)
	if err != nil {
		return nil, err
	}
	s.Hits, s.Summary, s.Objectives, s.demand = likeliest.Hits, &likeliest.summary, likeliest.objectives, likeliest.demand
	s.Preemptions = &s.demand.Work.Preemptions
	ways, _ := profile.Beyond(s.demand)
	s.Extrapolated = append(s.Extrapolated, ways...)
	if loaded := s.OffloadedShare; loaded != nil && *loaded > 0 {
		s.Extrapolated = append(s.Extrapolated, "a CPU tier: loading from it takes no time in the model")
	}
	if measured := profile.Settings.BatchedTokens.Value; 2*d.BatchedTokens <= measured && s.demand.Computed > d.BatchedTokens {
		s.Extrapolated = append(s.Extrapolated, fmt.Sprintf("smaller steps: %d batched tokens, against %d", d.BatchedTokens, measured))
	}
	if s.Objectives != nil && canJudge(profile, t.objectives) {
		s.MeetsSLO = new(likeliest.passes())
	}
	return s, s.addRanges(ctx, profile, likeliest)
}

func (s *Scenario) addRanges(ctx context.Context, profile *fit.Profile, likeliest *played) error {
	var runs []*played
	s.shares.Add(likeliest.CachedShare)
	for _, end := range s.traffic.ends(profile, s.demand) {
		run, err := s.traffic.play(ctx, s.deployment, end, false)
		if err != nil {
			return err
		}
		runs, s.CloseCall = append(runs, run), s.CloseCall || run.passes() != likeliest.passes()
		s.shares.Add(run.CachedShare)
	}
	s.Range = map[string]*[2]float64{}
	for _, m := range ranged {
		for name := range fit.Percentiles {
			var values stats.Sample
			for _, run := range runs {
				values.Add(percentile(m.In(&run.summary), name))
			}
			s.Range[figure(m, name)] = nil
			if value := percentile(m.In(s.Summary), name); value != nil {
				s.Range[figure(m, name)] = new(profile.Range(figure(m, name), *value, values))
			}
		}
	}
	return nil
}

// swing is how far the cached share moves within the range.
func (s *Scenario) swing() float64 {
	if len(s.shares) == 0 {
		return 0
	}
	return slices.Max(s.shares) - slices.Min(s.shares)
}

// command is the replay that would confirm a scenario of this traffic.
func (t *traffic) command() string {
	command := t.cfg.Command
	if users := t.cfg.Users; users > 0 && users != 1 {
		command += " --users " + factor(users)
	}
	if speed := t.cfg.Speed; speed > 0 && speed != 1 {
		command += " --speed " + factor(speed)
	}
	return command + " --target URL"
}

func factor(times float64) string { return strconv.FormatFloat(times, 'f', -1, 64) + "x" }
