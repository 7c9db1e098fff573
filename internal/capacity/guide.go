package capacity

import (
	"context"
	"math"

	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/replay"
)

// Predicted is what the model said of a step before it was run.
type Predicted struct {
	Outcome   string      `json:"outcome"`
	TTFT      *float64    `json:"ttft_p95_ms"`
	TTFTRange *[2]float64 `json:"ttft_p95_range"`
	E2E       *float64    `json:"e2e_p95_ms"`
	E2ERange  *[2]float64 `json:"e2e_p95_range"`
	// Extrapolated says in what ways the step lay outside the timings that were known.
	Extrapolated []string `json:"extrapolated"`
}

// A guide aims the first steps at either side of a predicted limit. It chooses
// loads and decides nothing: every verdict is measured.
type guide struct {
	forecast *predict.Forecast // nil under --no-predict
	limit    float64
	closings int
	rows     *predict.Rows // of the latest step
}

const (
	// After so many tries to close the bracket the guide falls silent, so that it does not creep.
	mostClosings = 2
	// narrow is a bracket that stays within the tolerance when its ends are rounded.
	narrow = 1.09
	// boldest is the ordinary search's longest stride, since a server can have a limit that no light load shows.
	boldest = 4
	// fine is how closely the predicted limit is found.
	fine = 1.02
	// Beyond these, the model is not asked for a higher load.
	mostStrides, mostRequests = 12, 2_000_000
)

func (s *searcher) findForecast(ctx context.Context) (err error) {
	if !s.NoPredict {
		defer s.log.Follow(func() string { return "fitting a model to the timings" })()
		s.guide.forecast, err = predict.NewForecast(ctx, s.Basis, s.Replay)
	}
	return err
}

// begin returns the first load, which is the usual one unless a prediction has a better.
func (s *searcher) begin(ctx context.Context, bounds *search, usual float64) (float64, error) {
	g := &s.guide
	if g.forecast == nil {
		return usual, nil
	}
	s.caution()
	g.forecast.Meet(&s.result.Contract.Deployment)
	g.forecast.Note(g.rows, s.result.Baseline.record)
	if g.limit = s.predictLimit(ctx, usual); g.limit == 0 {
		return usual, nil
	}
	s.result.PredictedLimit = new(bounds.rounded(g.limit))
	s.log.Printf("\npredicted limit: %s", Describe(s.By, *s.result.PredictedLimit))
	if s.Start > 0 || len(s.Steps) > 0 {
		return usual, nil
	}
	return s.named(ctx, bounds.rounded(min(g.limit/math.Sqrt(narrow), boldest*usual)), usual)
}

func (s *searcher) caution() {
	for _, caution := range s.guide.forecast.Cautions() {
		s.result.warnf("%s", caution)
	}
}

// named is the load by the sessions that it sends, or another if that is none.
func (s *searcher) named(ctx context.Context, load, otherwise float64) (float64, error) {
	if !s.variesUsers() {
		return load, nil
	}
	sent, err := s.selected(ctx, load)
	if err != nil || sent.requests == 0 {
		return otherwise, err
	}
	return s.actualLoad(ctx, load, sent)
}

// predictLimit searches the model as the steps search the target. It is zero if the model shows no limit.
func (s *searcher) predictLimit(ctx context.Context, load float64) float64 {
	if !s.guide.forecast.Ready() {
		return 0
	}
	defer s.log.Follow(func() string { return "predicting the limit" })()
	var pass, fail float64
	whole := search{whole: s.By == ByConcurrency}
	for strides := 0; pass == 0 || fail == 0 || fail > pass*fine; {
		passes, requests, err := s.guide.forecast.Passes(ctx, s.at(load))
		if err != nil {
			return 0
		}
		if passes {
			pass = load
		} else {
			fail = load
		}
		switch {
		case pass > 0 && fail > 0:
			load = math.Sqrt(pass * fail)
		case strides == mostStrides || passes && requests > mostRequests:
			return 0
		case passes:
			load, strides = 2*load, strides+1
		default:
			load, strides = load/2, strides+1
		}
		if load = whole.rounded(load); load == pass || load == fail {
			break
		}
	}
	return pass
}

// predictStep returns nil where the model cannot play the step, as with a closed loop that has no end.
func (s *searcher) predictStep(ctx context.Context, cfg replay.Config) *Predicted {
	if !s.guide.forecast.Ready() {
		return nil
	}
	scenario, err := s.guide.forecast.Of(ctx, cfg)
	if err != nil {
		return nil
	}
	s.caution()
	p := &Predicted{Outcome: Failed, Extrapolated: scenario.Extrapolated}
	if *scenario.MeetsSLO {
		p.Outcome = Passed
	}
	p.TTFT, p.TTFTRange = scenario.Latency(metric.TTFT, "p95")
	p.E2E, p.E2ERange = scenario.Latency(metric.E2E, "p95")
	return p
}

// steer hints at the next load. The target need not be the server that was recorded, so
// the model first learns from the step itself.
func (s *searcher) steer(ctx context.Context, bounds *search, last Step) {
	g := &s.guide
	if g.forecast == nil || g.closings == mostClosings || bounds.closed() || last.Outcome == Unmeasured {
		return
	}
	g.forecast.Note(g.rows, last.record)
	if g.forecast.Learn(ctx) {
		g.limit = s.predictLimit(ctx, last.Load)
	} else if last.Predicted != nil && last.Predicted.Outcome != last.Outcome && (last.StoppedEarly || last.slack()) {
		g.limit = 0
	}
	switch {
	case g.limit == 0, g.limit < bounds.pass/narrow, bounds.fail > 0 && g.limit > bounds.fail*narrow:
		// The steps have shown it to be wrong.
	case g.limit <= bounds.pass*narrow:
		bounds.hint, g.closings = bounds.pass*narrow, g.closings+1
	case bounds.fail > 0 && g.limit >= bounds.fail/narrow:
		bounds.hint, g.closings = bounds.fail/narrow, g.closings+1
	default:
		bounds.hint = min(g.limit/math.Sqrt(narrow), boldest*last.Load)
	}
}
