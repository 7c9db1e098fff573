package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/sweep/launch"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay"
)

type sweeper struct {
	Options
	log      *progress.Log
	settings []*setting
	folder   *folder
	// holdsText is set if a server's later log may hold real prompts.
	holdsText bool
	warnings  []string
}

// Run carries a sweep out, and saves it. If the context ends, it returns what the finished runs show.
func Run(ctx context.Context, o Options) (*Result, error) {
	s, estimate, err := prepare(ctx, o)
	if err != nil {
		return nil, err
	}
	defer s.Search.Replay.Workload.Close()
	if s.folder, err = openFolder(ctx, &s.Options, estimate.preview); err != nil {
		return nil, err
	}
	defer s.folder.close()
	s.log.Printf("%s", estimate)

	err = s.runAll(ctx)
	result := s.rank()
	result.Interrupted = ctx.Err() != nil || err != nil
	result.Verdict = result.verdict()
	return result, errors.Join(err, s.folder.save(context.WithoutCancel(ctx), result))
}

// prepare reads the trace once, and checks every run before any server is started. The caller closes the workload.
func prepare(ctx context.Context, o Options) (*sweeper, *Estimate, error) {
	o.hideSecrets()
	if err := o.Check(); err != nil {
		return nil, nil, err
	}
	s := &sweeper{Options: o, log: progress.New(o.Search.Replay.Log), settings: o.settings()}
	var err error
	if s.Search.Replay.Workload, err = replay.Load(ctx, s.settings[0].replayOn(1, o.Search.Replay)); err != nil {
		return nil, nil, err
	}
	estimate, err := s.estimate(ctx)
	if err != nil {
		s.Search.Replay.Workload.Close()
		return nil, nil, err
	}
	s.holdsText = !slices.Equal(estimate.preview.Workload.Modes, []string{trace.ModeShape})
	return s, estimate, nil
}

// order is that of a round. Every other one is backwards, and each pair begins further on, so
// that no setting is always the first, or always follows the same one.
func order(settings []*setting, round int) []*setting {
	first := round / 2 % len(settings)
	turned := slices.Concat(settings[first:], settings[:first])
	if round%2 == 1 {
		slices.Reverse(turned)
	}
	return turned
}

func (s *sweeper) runAll(ctx context.Context) error {
	type job struct {
		*setting
		out string
	}
	// All that was finished counts, even if this try is interrupted before it gets that far.
	var jobs []job
	for round := range s.rounds() {
		for _, each := range order(s.settings, round) {
			out := storage.Join(s.Search.Replay.Out, runsDir, each.folder(), strconv.Itoa(round+1))
			done, err := s.finished(ctx, out)
			switch {
			case err != nil:
				return err
			case done != nil && done.counts():
				each.trials = append(each.trials, done)
				s.log.Printf("%s: already done, in %s", each, out)
			default:
				jobs = append(jobs, job{each, out})
			}
		}
	}
	for n, j := range jobs {
		if ctx.Err() != nil || j.failure != nil {
			continue
		}
		s.log.Printf("\nrun %d of %d: %s", n+1, len(jobs), j.setting)
		if err := s.try(ctx, j.setting, j.out); err != nil && ctx.Err() == nil {
			return err
		}
		if j.failure != nil {
			s.log.Printf("%s: %s", j.setting, j.failure.reason)
		}
	}
	return nil
}

// try makes one run. A failure of the setting is noted there, and an error ends the sweep.
func (s *sweeper) try(ctx context.Context, each *setting, out string) (err error) {
	port, err := freePort()
	if err != nil {
		return err
	}
	cfg := each.replayOn(port, s.Search.Replay)
	cfg.Out, cfg.Force, cfg.Series = out, true, s.folder.id() // over one that was broken off
	command := each.command.With(each.on(port))
	secrets := slices.Concat(command.Secrets(rundir.Scrub), each.secrets(), []string{cfg.APIKey})
	process, err := s.bringUp(ctx, command, &cfg)

	status := NotStarted
	if err == nil {
		status, err = Failed, s.measure(ctx, each, cfg, process, secrets)
	}
	if process != nil && err == nil && hasExited(process) {
		err = errors.New("the server ended during the run")
	}
	var marked error
	if err != nil && status == Failed && ctx.Err() == nil {
		marked = markFailed(ctx, out)
	}
	stopped := cmp.Or(s.stop(process), marked)
	switch {
	case stopped != nil:
		return stopped
	case err == nil, ctx.Err() != nil, errors.Is(err, errOccupied), errors.Is(err, replay.ErrConfig):
		return err
	}
	each.failure = &failure{status: status, reason: scrubbed([]string{err.Error()}, secrets)[0], tail: []string{}}
	if status == NotStarted || !s.holdsText {
		each.failure.tail = tailOf(process, secrets)
	}
	return nil
}

func (s *sweeper) bringUp(ctx context.Context, command launch.Command, cfg *replay.Config) (*launch.Process, error) {
	defer s.log.Follow(func() string { return "waiting for the server" })()
	if s.Apply != nil {
		return apply(ctx, command, cfg, s.warn)
	}
	target := s.Search.Replay.Target
	return serve(ctx, command, cfg, target == "" || strings.Contains(target, "{"+portName+"}"))
}

// warn tells the user now, and keeps the warning for the result.
func (s *sweeper) warn(warning string) {
	if !slices.Contains(s.warnings, warning) {
		s.warnings = append(s.warnings, warning)
		s.log.Printf("warning: %s", warning)
	}
}

func (s *sweeper) stop(process *launch.Process) error {
	if process == nil {
		return nil
	}
	defer s.log.Follow(func() string { return "stopping the server" })()
	if !process.Stop(s.Hurry) {
		return errors.New("some of the server's processes could not be ended, and would disturb the next; end them, and pass --resume")
	}
	return nil
}

func (s *sweeper) measure(ctx context.Context, each *setting, cfg replay.Config, process *launch.Process, secrets []string) error {
	if process != nil {
		dir, err := os.MkdirTemp("", "tokentape-sweep-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		log, err := writeStartLog(dir, process, secrets)
		if err != nil {
			return err
		}
		cfg.Attach = append(slices.Clone(cfg.Attach), log)
	}
	if err := s.send(ctx, cfg); err != nil {
		return err
	}
	if hasFailed(ctx, cfg.Out) { // an earlier try had
		if err := storage.Remove(ctx, storage.Join(cfg.Out, failedFile)); err != nil {
			return err
		}
	}
	done, err := s.finished(context.WithoutCancel(ctx), cfg.Out)
	if done != nil {
		each.trials = append(each.trials, done)
	} else if err == nil {
		err = fmt.Errorf("the run in %s was broken off", cfg.Out)
	}
	return err
}

func (s *sweeper) send(ctx context.Context, cfg replay.Config) error {
	if !s.Capacity {
		_, err := replay.Run(ctx, cfg)
		return err
	}
	search := s.Search
	search.Replay, search.Resume = cfg, s.Search.Resume && s.folder.hasBegun(ctx, cfg.Out) && !hasFailed(ctx, cfg.Out)
	search.Replay.Force = !search.Resume
	_, err := capacity.Find(ctx, search)
	return err
}
