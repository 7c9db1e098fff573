package capacity

import (
	"context"
	"errors"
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
}

// A guide aims the first steps at either side of a predicted limit. It chooses
// loads and decides nothing: every verdict is measured.
type guide struct {
	forecast *predict.Forecast // nil without one
	limit    float64
	rows     *predict.Rows // of the latest step
}

const (
	// guidedSteps leaves an ordinary search the steps that it needs, if the guide has not closed the bracket.
	guidedSteps = 4
	// narrow is a bracket that stays within the tolerance when its ends are rounded.
	narrow = 1.09
	// boldest is how far beyond any load that has passed a step may go on the model's word.
	boldest = 16
	// fine is how closely the predicted limit is found.
	fine = 1.02
	// Beyond these, the model is not asked for a higher load.
	mostStrides, mostRequests = 12, 2_000_000
)

// findForecast fails only if the user named the timings. The trace's own are a help, and no need.
func (s *searcher) findForecast(ctx context.Context) (err error) {
	if s.NoPredict {
		return nil
	}
	defer s.log.Follow(func() string { return "fitting a model to the timings" })()
	s.guide.forecast, err = predict.NewForecast(ctx, s.Basis, s.Replay)
	if named := s.Profile != "" || len(s.Calibrate) > 0; err == nil || ctx.Err() != nil || named && !errors.Is(err, predict.ErrPoorFit) {
		return err
	}
	s.log.Printf("the search starts without a prediction, which 'tokentape predict' explains")
	return nil
}

// begin returns the first load, which is the usual one unless a prediction has a better.
func (s *searcher) begin(ctx context.Context, bounds *search, usual float64) (float64, error) {
	g := &s.guide
	if g.forecast == nil {
		return usual, nil
	}
	g.forecast.Meet(&s.result.Contract.Deployment)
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
	if s.guide.forecast == nil {
		return nil
	}
	scenario, err := s.guide.forecast.Of(ctx, cfg)
	if err != nil {
		return nil
	}
	p := &Predicted{Outcome: Failed}
	if *scenario.MeetsSLO {
		p.Outcome = Passed
	}
	p.TTFT, p.TTFTRange = scenario.Latency(metric.TTFT, "p95")
	p.E2E, p.E2ERange = scenario.Latency(metric.E2E, "p95")
	return p
}

// steer hints at the load after the nth step. The target need not be the server that was
// recorded, so the model first learns from the step itself.
func (s *searcher) steer(ctx context.Context, bounds *search, last Step, n int) {
	g := &s.guide
	if g.limit == 0 || n >= guidedSteps || bounds.closed() {
		return
	}
	surprised := last.Predicted == nil || last.Predicted.Outcome != last.Outcome
	switch {
	case last.Outcome == Unmeasured:
		g.limit = 0
	case g.forecast.Learn(ctx, g.rows, last.record):
		g.limit = s.predictLimit(ctx, last.Load)
	case surprised && (n > 1 || last.slack()), last.Outcome == Passed && last.slack():
		g.limit = 0 // it is far off, and cannot be put right
	}
	switch {
	case g.limit == 0:
	case bounds.pass > 0 && g.limit <= bounds.pass*narrow:
		bounds.hint = bounds.pass * narrow
	case bounds.fail > 0 && g.limit >= bounds.fail/narrow:
		bounds.hint = bounds.fail / narrow
	default:
		bounds.hint = min(g.limit/math.Sqrt(narrow), boldest*last.Load)
	}
}
