package capacity

import (
	"context"
	"errors"

	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay"
)

// selection tells apart what two loads send. Users come in whole sessions, so
// on a small trace many loads send the same.
type selection struct{ sessions, requests int }

// noUsers is a load that sends no session of what is varied.
const noUsers = 1e-12

// selected is what a load sends of what is varied. That is zero if it is very low.
func (o Options) selected(ctx context.Context, load float64) (selection, error) {
	all, err := o.sent(ctx, load)
	if _, isByClass := grownClass(o.By); !isByClass || err != nil {
		return all, err
	}
	others, err := o.sent(ctx, noUsers)
	return selection{all.sessions - others.sessions, all.requests - others.requests}, err
}

func (o Options) sent(ctx context.Context, load float64) (selection, error) {
	cfg := o.at(load)
	cfg.Duration, cfg.Excerpt = 0, true
	if cfg.Loop {
		cfg.Loop, cfg.Limit = false, 0
	}
	preview, err := replay.DryRun(ctx, cfg)
	if errors.Is(err, schedule.ErrNothingSelected) {
		return selection{}, nil
	} else if err != nil {
		return selection{}, err
	}
	return selection{preview.Sessions, preview.Scheduled}, nil
}

func (o Options) variesUsers() bool {
	_, isByClass := grownClass(o.By)
	return o.By == ByUsers || isByClass
}

// next returns the load to try after a step, passing over those that would only
// repeat an earlier one.
func (s *searcher) next(ctx context.Context, bounds *search, tried map[selection]bool, last Step) (load float64, more bool, err error) {
	load, more = bounds.next()
	_, isByClass := grownClass(s.By)
	if !s.variesUsers() {
		return load, more, nil
	}
	sent, err := s.selected(ctx, last.Load)
	if err != nil {
		return 0, false, err
	}
	tried[sent] = last.Outcome == Passed
	for ; more; load, more = bounds.next() {
		if sent, err = s.selected(ctx, load); err != nil {
			return 0, false, err
		}
		if isByClass && sent.requests == 0 {
			s.result.warnf("the trace has too few sessions to try %s", Describe(s.By, load))
			return 0, false, nil
		}
		passed, repeats := tried[sent]
		if !repeats {
			load, err = s.actualLoad(ctx, load, sent)
			return load, true, err
		}
		bounds.record(load, passed, false)
	}
	s.result.closed = true
	return 0, false, nil
}

// actualLoad names a load by the sessions that it sends: five of six are 0.833x,
// even if 0.9x selected them.
func (s *searcher) actualLoad(ctx context.Context, load float64, sent selection) (float64, error) {
	recorded, err := s.selected(ctx, 1)
	if err != nil || recorded.sessions == 0 || sent.sessions == 0 {
		return load, err
	}
	actual := round(float64(sent.sessions) / float64(recorded.sessions))
	if same, err := s.selected(ctx, actual); err != nil || same != sent {
		return load, err
	}
	return actual, nil
}
