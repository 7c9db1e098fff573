package rundir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tokentape/tokentape/internal/storage"
)

// ErrKept marks results that did not reach their directory, and are whole elsewhere on this machine.
var ErrKept = errors.New("the results are kept")

// Publish has write fill the staging folder, and then puts its files in place of
// the earlier output. After a failure that output is as it was. It goes on even
// if ctx has ended: an interrupted run is saved too.
func (s *Staged) Publish(ctx context.Context, write func(dir string) error) error {
	if err := s.fill(write); err != nil {
		return s.explain(err)
	}
	if err := s.swap(context.WithoutCancel(ctx)); err != nil {
		return s.explain(err)
	}
	return nil
}

// PublishOrKeep is Publish for measurements, which cannot be made again from
// files. After a failure it keeps them where it can, and says where. It may call
// write a second time, with a folder under TMPDIR.
func (s *Staged) PublishOrKeep(ctx context.Context, write func(dir string) error) error {
	ctx = context.WithoutCancel(ctx)
	if err := s.fill(write); err != nil {
		return s.rescue(ctx, s.explain(err), write)
	}
	err := s.swap(ctx)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, storage.ErrNotUndone) && !storage.IsRemote(s.Name):
		return s.rescue(ctx, s.explain(err), write) // some files have left the staging folder
	}
	s.keep()
	return s.keptIn(ctx, s.staging.Local, s.explain(err))
}

func (s *Staged) fill(write func(dir string) error) error {
	dir, err := s.Folder()
	if err != nil {
		return err
	}
	err = write(dir)
	if storage.IsRemote(s.Name) {
		return err // it is this machine's disk that failed
	}
	return s.staging.Explain(err)
}

func (s *Staged) swap(ctx context.Context) error {
	if s.partial {
		return fmt.Errorf("nothing was put in %s, since a part of it could not be saved", s.Name)
	}
	files, err := storage.Files(ctx, s.staging.Local, true)
	if err != nil {
		return err
	}
	slices.SortStableFunc(files, inWritingOrder)
	if s.amends && storage.IsRemote(s.Name) {
		return s.overwrite(ctx, files)
	}
	earlier, err := s.earlier(ctx, files)
	if err != nil {
		return err
	}
	swap := storage.Swap{From: s.staging.Local, To: s.Name, Files: files, Earlier: earlier, Force: s.force}
	if err := swap.Do(ctx); err != nil {
		return err
	}
	if s.claim != "" {
		_ = storage.Remove(ctx, s.claim) // one that stays harms no later run
	}
	return nil
}

// overwrite needs no right to delete. Each object changes at once, and the old
// and the new ones tell of the same run.
func (s *Staged) overwrite(ctx context.Context, files []string) error {
	for _, file := range files {
		if err := storage.Upload(ctx, filepath.Join(s.staging.Local, file), storage.Join(s.Name, file), true); err != nil {
			return err
		}
	}
	return nil
}

// explain adds what a failure means for the earlier output.
func (s *Staged) explain(err error) error {
	if s.replacing && !errors.Is(err, storage.ErrNotUndone) {
		err = fmt.Errorf("%w; the earlier output in %s is unchanged", err, s.Name)
	}
	return s.failed(err)
}

// rescue writes under TMPDIR, which is often on another disk.
func (s *Staged) rescue(ctx context.Context, cause error, write func(dir string) error) error {
	var staged []string
	if s.staging != nil {
		staged, _ = storage.Files(ctx, s.staging.Local, true)
	}
	spare, err := writeSpare(write)
	switch {
	case err == nil && slices.ContainsFunc(staged, isInStep):
		s.keep()
		return fmt.Errorf("%w, and the steps in %s", s.keptIn(ctx, spare, cause), filepath.Join(s.staging.Local, StepsDir))
	case err == nil:
		return s.keptIn(ctx, spare, cause)
	case len(staged) > 0:
		s.keep()
		return fmt.Errorf("%w; TMPDIR could not take the results either, and the part that was written is in %s", cause, s.staging.Local)
	}
	return fmt.Errorf("%w; TMPDIR could not take the results either", cause)
}

func writeSpare(write func(dir string) error) (dir string, err error) {
	dir, err = os.MkdirTemp("", "tokentape-results-*")
	if err != nil {
		return "", err
	}
	if err := write(dir); err != nil {
		_ = os.RemoveAll(dir)
		return "", err
	}
	return dir, nil
}

func (s *Staged) keptIn(ctx context.Context, dir string, cause error) error {
	place, verb := "FOLDER", "copies"
	if storage.IsRemote(s.Name) {
		place, verb = "URL", "uploads"
	}
	advice := fmt.Sprintf("'tokentape report %s --out %s' %s them", dir, place, verb)
	if isShard, _ := IsShard(ctx, dir); isShard {
		advice = "give that folder to 'tokentape report' in place of this shard's " + place
	}
	return fmt.Errorf("%w; %w in %s (%s)", cause, ErrKept, dir, advice)
}
