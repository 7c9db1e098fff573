package replay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// selection is the requests of a replay and their times. It knows of no server.
type selection struct {
	cfg      Config
	log      *progress.Log
	warnings []string

	own      *Workload // nil if the caller loaded it
	workload *workload.Workload
	schedule *schedule.Schedule
	untimed  bool // the trace has no times and the user chose no load
}

// newSelection reads the trace, unless that has been done, and schedules it. The caller closes it.
func newSelection(ctx context.Context, cfg Config) (_ *selection, err error) {
	s := &selection{cfg: cfg, log: progress.New(cfg.Log)}
	defer s.log.Follow(readingTheTrace)()
	loaded := cfg.Workload
	if loaded == nil {
		if loaded, err = load(ctx, &cfg, s.log); err != nil {
			return nil, err
		}
		s.own = loaded
	}
	if err := s.choose(ctx, loaded); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *selection) close() {
	if s.own != nil {
		s.own.Close()
	}
}

func (s *selection) choose(ctx context.Context, loaded *Workload) (err error) {
	c := &s.cfg
	if s.workload, err = loaded.scaledBy(ctx, c.ScaleLengths); err != nil {
		return err
	}
	if s.workload.Clock == trace.ClockNone && c.recordedTimes() {
		if c.needsTimes || c.Loop && c.Limit == 0 {
			return configErrorf("the trace has no arrival times; choose a load with --rate or --concurrency")
		}
		c.Concurrency, c.Speed, c.Pacing = 1, 0, ""
		s.untimed = true
	}
	filter, err := schedule.Resolve(schedule.Filter(c.Filter), s.workload)
	if err != nil {
		return configError(err.Error())
	}
	c.Filter = Filter(filter)
	if err := s.checkClassUsers(); err != nil {
		return err
	}
	options := c.scheduleOptions()
	options.Pauses = s.workload.Pauses
	s.schedule, err = schedule.New(s.workload, options)
	if errors.Is(err, schedule.ErrNothingSelected) {
		return err
	} else if err != nil {
		return configError(err.Error())
	}

	if err := s.checkScopes(""); err != nil {
		return err
	}

	s.warn(loaded.trace.Warnings()...)
	s.warn(s.workload.Warnings()...)
	if n := len(s.workload.Sources); n > 1 && c.Replicas == "" && len(c.OnlySources) == 0 {
		s.warnf("the trace holds the traffic of %d proxies, and all of it is sent; only if each fronted a replica of its own is --replicas %d:1 one replica's share", n, n)
	}
	s.checkSample()
	s.warnOfAbsentClasses()
	switch c.SessionMode {
	case plan.SessionsUnique:
		s.warnf("--session-mode unique is the worst case: sessions do not even share a system prompt")
	case plan.SessionsShared:
		s.warnf("--session-mode shared is the flattering case: copies are exact duplicates and hit each other's cache")
	}
	return nil
}

// sampleTolerance is how far a sample's tokens may be from its share without a warning.
const sampleTolerance = 0.1

func (s *selection) checkSample() {
	const whole = "sessions stay whole, so the selection has %.0f%% %s tokens than its share of them stands for, and the test is %s than that load"
	switch off := s.schedule.TokenRatio - 1; {
	case off > sampleTolerance:
		s.warnf(whole, 100*off, "more", "harder")
	case off < -sampleTolerance:
		s.warnf(whole, -100*off, "fewer", "easier")
	}
}

// newSalt is random whatever the seed, so that no two runs share a prefix.
func newSalt() uint64 { return rand.Uint64() | 1 }

func (s *selection) newPlan(target plan.Target, sized *schedule.Schedule, salt uint64) *plan.Plan {
	return &plan.Plan{Options: s.cfg.planOptions(), Target: target, Schedule: sized, Salt: salt}
}

// inUse lists the templates and recorded models of the requests that can be
// sent, and reports whether any holds real text.
func (s *selection) inUse() (templates []*workload.Template, models []string, text bool) {
	for item := range s.schedule.All() {
		if item.Skip != "" {
			continue
		}
		if !slices.Contains(templates, item.Template()) {
			templates = append(templates, item.Template())
		}
		if !slices.Contains(models, item.Model) {
			models = append(models, item.Model)
		}
		text = text || item.Text
	}
	return templates, models, text
}

// replayable yields the scheduled requests that the trace has enough of to send.
func (s *selection) replayable(yield func(*workload.Request) bool) {
	for item := range s.schedule.All() {
		if item.Skip == "" && !yield(item.Request) {
			return
		}
	}
}

func (s *selection) warnf(format string, args ...any) { s.warn(fmt.Sprintf(format, args...)) }

// warn tells the user now, and keeps the warnings for the record.
func (s *selection) warn(warnings ...string) {
	for _, warning := range warnings {
		if slices.Contains(s.warnings, warning) {
			continue
		}
		s.warnings = append(s.warnings, warning)
		if s.cfg.LogWarning == nil || s.cfg.LogWarning(warning) {
			s.log.Printf("warning: %s", warning)
		}
	}
}
