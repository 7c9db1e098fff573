package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay"
)

// Estimate is how long a search would take.
type Estimate struct {
	First    float64  `json:"first_load"`
	Steps    int      `json:"steps"`      // at most, unless they were given
	Requests int      `json:"requests"`   // in the first step
	Duration *float64 `json:"duration_s"` // null if the server's speed decides it
	Warnings []string `json:"warnings"`

	given  bool
	demand *float64
}

// DryRun plans a search and contacts no server.
func DryRun(ctx context.Context, o Options) (*Estimate, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	o = o.withDefaults()
	release, err := o.load(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	if !o.NoPredict && (o.Profile != "" || len(o.Calibrate) > 0) { // or the search would fail where its dry run passed
		if _, err := predict.NewForecast(ctx, o.Basis, o.Replay); err != nil {
			return nil, err
		}
	}
	return o.estimate(ctx)
}

func (o Options) estimate(ctx context.Context) (*Estimate, error) {
	first, demand := cmp.Or(o.Start, 1), o.Demand
	switch o.By {
	case ByUsers, BySpeed:
		demand = cmp.Or(demand, 1) / o.scale()
	case ByRate:
		var recordedRate float64
		if recorded, err := replay.DryRun(ctx, o.asRecorded()); err == nil && recorded.RequestRate != nil {
			first = cmp.Or(o.Start, round(*recorded.RequestRate))
			before, after := o.replicas()
			sent := cmp.Or(o.Replay.Sample, 1) * cmp.Or(o.Replay.Users, 1) * after / before
			recordedRate = *recorded.RequestRate / sent
		} else if o.DemandIsMultiple {
			return nil, cmp.Or(err, errors.New("the trace has no rate to multiply, so give --demand in requests a second, without x or %"))
		}
		if demand == 0 || o.DemandIsMultiple {
			demand = cmp.Or(demand, 1) * recordedRate
		}
	}
	loads := o.Steps
	if len(loads) == 0 {
		loads = []float64{first}
	}
	e := &Estimate{First: loads[0], Steps: cmp.Or(len(o.Steps), o.MaxSteps), given: len(o.Steps) > 0}
	if demand > 0 {
		e.demand = &demand
	}

	var seconds float64
	for i, load := range loads {
		preview, err := replay.DryRun(ctx, o.at(load))
		if err != nil {
			return nil, err
		}
		if i == 0 {
			e.Requests, e.Warnings = preview.Scheduled-preview.Skipped, preview.Warnings
		}
		if o.By == ByConcurrency {
			preview.Duration = o.Replay.Duration.Seconds() * float64(preview.Load.Repeats)
		}
		seconds += preview.Duration
	}
	if seconds > 0 {
		e.Duration = new(seconds * float64(e.Steps) / float64(len(loads)))
	}
	return e, nil
}

func (e *Estimate) String() string {
	steps := words.Some(e.Steps, "step")
	if e.Duration == nil {
		return fmt.Sprintf("expected run time: %s of %s, each as fast as the server answers; --duration bounds a step", steps, words.Some(e.Requests, "request"))
	}
	about := "up to about"
	if e.given {
		about = "about"
	}
	return fmt.Sprintf("expected run time: %s %s for %s, plus priming and the last replies",
		about, time.Duration(*e.Duration*float64(time.Second)).Round(time.Second), steps)
}

// EstimateText writes what a dry run found.
func EstimateText(w io.Writer, e *Estimate) error {
	return document.Text(w, document.Block{Note: document.Sentence(e.String())}, document.Labelled("warning", e.Warnings),
		document.Block{Note: "This was a dry run: nothing was sent."})
}
