package sweep

import (
	"context"
	"fmt"
	"io"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/replay"
)

// Estimate is what a sweep would do, and how long that would take.
type Estimate struct {
	Settings []Planned `json:"settings"`
	Runs     int       `json:"runs"`
	// Duration leaves out the servers' starts. It is null if their speed decides it.
	Duration *float64 `json:"duration_s"`
	Warnings []string `json:"warnings"`

	preview *replay.Preview
	atMost  bool
}

// Planned is a setting, and its command without credentials.
type Planned struct {
	Settings map[string]string `json:"settings"`
	Command  string            `json:"command"`
}

// DryRun plans a sweep, and starts nothing.
func DryRun(ctx context.Context, o Options) (*Estimate, error) {
	s, estimate, err := prepare(ctx, o)
	if err != nil {
		return nil, err
	}
	return estimate, s.Search.Replay.Workload.Close()
}

func (s *sweeper) estimate(ctx context.Context) (e *Estimate, err error) {
	e = &Estimate{Runs: len(s.settings) * s.rounds(), atMost: s.Capacity}
	cfg := s.settings[0].replayOn(1, s.Search.Replay)
	if e.preview, err = replay.DryRun(ctx, cfg); err != nil {
		return nil, err
	}
	for _, each := range s.settings {
		if _, err := transport.ParseEndpoint(each.replayOn(1, s.Search.Replay).Target); err != nil {
			return nil, fmt.Errorf("--target, with %s: %w", each, err)
		}
		e.Settings = append(e.Settings, Planned{each.labels(), each.shownCommand()})
	}
	one := e.preview.Duration
	if cfg.Concurrency > 0 {
		one = cfg.Duration.Seconds()
	}
	if s.Capacity {
		search := s.Search
		search.Replay = cfg
		searched, err := capacity.DryRun(ctx, search)
		if err != nil {
			return nil, err
		}
		if one = 0; searched.Duration != nil {
			one = *searched.Duration
		}
	}
	if one > 0 {
		e.Duration = new(one * float64(e.Runs))
	}
	if names := s.unused(); len(names) > 0 {
		s.warnings = append(s.warnings, fmt.Sprintf("the command has no {%s}, so the values of that are the same server", names[0]))
	}
	e.Warnings = append(append([]string{}, s.warnings...), e.preview.Warnings...)
	return e, nil
}

func (e *Estimate) String() string {
	runs := fmt.Sprintf("%s of %s", words.Some(e.Runs, "run"), words.Some(len(e.Settings), "setting"))
	if e.Duration == nil {
		return "expected run time: " + runs + ", each as fast as its server answers, plus a server's start for each"
	}
	about := "about"
	if e.atMost {
		about = "up to about"
	}
	return fmt.Sprintf("expected run time: %s %s for %s, plus a server's start and the last replies for each", about, words.Seconds(*e.Duration), runs)
}

// EstimateText writes what a dry run found.
func EstimateText(w io.Writer, e *Estimate) error {
	var commands document.Block
	for _, s := range e.Settings {
		commands.List = append(commands.List, s.Command)
	}
	return document.Text(w, document.Block{Note: document.Sentence(e.String())}, commands, document.Labelled("warning", e.Warnings),
		document.Block{Note: "This was a dry run: nothing was started."})
}
