package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/trace"
)

// Answer is how many replicas a demand needs.
type Answer struct {
	Demand     float64  `json:"demand"` // a multiple of the recorded traffic
	Headroom   float64  `json:"headroom"`
	Objectives []string `json:"objectives"`

	// Replicas is null if no number of them is enough, or if the fit is poor.
	Replicas *int `json:"replicas_needed"`
	// Range is the number at either end of the costs' range. The second is null if none is enough there.
	Range   *[2]*int `json:"replicas_range"`
	Routing *string  `json:"routing"`
	// ByRouting has the fewest that each routing needs.
	ByRouting map[string]*int `json:"replicas_by_routing"`

	CostPerHour          *float64 `json:"cost_per_hour"`
	CostPerMillionTokens *float64 `json:"cost_per_million_tokens"` // at the demand

	// Scenario is that fleet under the demand and its headroom.
	Scenario *Scenario `json:"scenario"`
	Command  *string   `json:"command"`
	Sentence string    `json:"sentence"`
}

// judges reports whether the fit is good enough for the objectives.
func (r *Result) judges() bool { return canJudge(r.Profile, r.Scenarios[0].traffic.objectives) }

func (q *question) answer(ctx context.Context) error {
	cfg, first := q.loads()[0], q.result.Scenarios[0].traffic
	if first.Workload.Clock == trace.ClockNone && (q.Demand > 0 || q.CostPerHour > 0) {
		return errors.New("--demand and --cost-per-hour multiply the recorded traffic, and this trace has no arrival times; leave them out, and try loads with --rate and --fleet")
	}
	if len(cfg.SLO) == 0 || !recordedTimes(&cfg) || cfg.MaxConcurrency > 0 || first.Workload.Clock == trace.ClockNone {
		return nil
	}
	a := &Answer{Demand: cmp.Or(q.Demand, 1), Headroom: q.Headroom, Objectives: cfg.SLO, ByRouting: map[string]*int{}}
	q.result.Answer = a
	defer func() { a.Sentence = q.result.answerSentence() }()
	if !q.result.judges() {
		return nil
	}
	users := a.Demand / (1 - a.Headroom) / share(&cfg)
	cfg.Users = math.Round(users*1000) / 1000 // so that the printed command is the one that was played
	t, err := newTraffic(ctx, q.workload, cfg)
	if err != nil {
		return err
	}
	var tried []engine.Deployment
	for _, routing := range orElse(q.Routings, searchedRoutings...) {
		tried = append(tried, q.servers(routing)...)
	}
	longest, _ := t.sizes()
	tried = slices.DeleteFunc(tried, func(d engine.Deployment) bool { return 0 < d.CacheTokens && d.CacheTokens < longest })
	if len(tried) == 0 {
		return fmt.Errorf("no cache holds the longest request, of %s tokens; raise --cache-tokens, or leave it out with --context-length", words.Count(longest))
	}
	err = onEveryCore(ctx, len(tried), func(ctx context.Context, i int) (err error) {
		tried[i].Fleet, err = t.fewest(ctx, tried[i], t.likeliest(q.profile), q.fleetGuess(t))
		return err
	})
	if err != nil {
		return err
	}
	tried = slices.DeleteFunc(tried, func(d engine.Deployment) bool {
		if known := a.ByRouting[d.Routing]; known == nil || 0 < d.Fleet && d.Fleet < *known {
			a.ByRouting[d.Routing] = counted(d.Fleet)
		}
		return d.Fleet == 0
	})
	if len(tried) == 0 {
		return nil
	}
	return q.settle(ctx, t, slices.MinFunc(tried, func(a, b engine.Deployment) int { return a.Fleet - b.Fleet }))
}

// fleetGuess is how many replicas the prompts alone would keep busy, by the first scenario's.
func (q *question) fleetGuess(t *traffic) int {
	first := q.result.Scenarios[0]
	prefill := first.demand.Work.Mixed.Sum.Prompt * q.profile.Costs.Token * float64(len(t.jobs.Jobs)) / float64(len(first.traffic.jobs.Jobs))
	span := max(1, t.jobs.Jobs[len(t.jobs.Jobs)-1].Due)
	return int(max(1, min(prefill/span, MostReplicas)))
}

func counted(fleet int) *int {
	if fleet == 0 {
		return nil
	}
	return &fleet
}

// settle fills in the answer from the best deployment.
func (q *question) settle(ctx context.Context, t *traffic, best engine.Deployment) (err error) {
	a := q.result.Answer
	if a.Scenario, err = t.scenario(ctx, best, q.profile); err != nil {
		return err
	}
	a.Replicas, a.Routing, a.Command, a.Range = &best.Fleet, &best.Routing, &a.Scenario.Command, &[2]*int{}
	if tokens := a.Scenario.Summary.TotalTokenThroughput; q.CostPerHour > 0 && tokens != nil {
		a.CostPerHour = new(q.CostPerHour * float64(best.Fleet))
		a.CostPerMillionTokens = evaluate.CostPerMillion(*a.CostPerHour, *tokens*(1-a.Headroom))
	}
	q.checkLength(a.Scenario)
	ends := t.ends(q.profile, a.Scenario.demand)
	return onEveryCore(ctx, 2, func(ctx context.Context, end int) error {
		fleet, err := t.fewest(ctx, best, ends[end], best.Fleet)
		if end == 0 {
			fleet = min(cmp.Or(fleet, best.Fleet), best.Fleet)
		} else if fleet > 0 {
			fleet = max(fleet, best.Fleet)
		}
		a.Range[end] = counted(fleet)
		return err
	})
}

// fewSessions are too few to stand for many times their number.
const fewSessions, manyCopies = 100, 5

// checkLength warns of an answer that rests on too little traffic.
func (q *question) checkLength(s *Scenario) {
	if reason := evaluate.TooShort(s.Summary, s.Objectives, 1); reason != "" {
		include(&q.result.Warnings, "the trace is too short to tell ("+reason+"), so more replicas may be needed; capture more, or pass --loop and --duration")
	}
	if sessions := float64(s.traffic.Workload.Sessions) * cmp.Or(q.Replay.Sample, 1); sessions < fewSessions && s.Users > manyCopies {
		include(&q.result.Warnings, fmt.Sprintf("the answer rests on %.0f copies each of about %.0f sessions, and the range does not allow for how few those are", s.Users, sessions))
	}
}

// smallFleet is up to how many replicas each number is tried, if striding finds none.
const smallFleet = 16

// fewest returns the smallest fleet that it finds to pass, or zero. A replica more can cost
// more hits than it gains, so it also looks past the first that fails.
func (t *traffic) fewest(ctx context.Context, d engine.Deployment, view outlook, guess int) (fewest int, err error) {
	verdicts := map[int]bool{}
	passes := func(fleet int) bool {
		if _, known := verdicts[fleet]; !known && err == nil {
			var run *played
			d.Fleet = fleet
			run, err = t.play(ctx, d, view, false)
			verdicts[fleet] = err == nil && run.passes()
		}
		return verdicts[fleet]
	}
	tooFew, enough := 0, MostReplicas+1
	for stride := max(1, guess/4); enough-tooFew > 1; stride *= 2 {
		if passes(guess) {
			enough, guess = guess, guess-stride
		} else {
			tooFew, guess = guess, min(guess+stride, MostReplicas)
		}
		if guess <= tooFew || guess >= enough {
			guess = (tooFew + enough) / 2
		}
	}
	for fleet := 1; enough > MostReplicas && fleet <= smallFleet; fleet++ {
		if passes(fleet) {
			return fleet, err
		}
	}
	for fleet := enough - 1; enough <= MostReplicas && fleet > 0 && fleet >= enough-2; fleet-- {
		if passes(fleet) {
			enough = fleet
		}
	}
	return enough % (MostReplicas + 1), err
}
