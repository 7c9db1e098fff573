package rundir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tokentape/tokentape/internal/storage"
)

// A keptError tells of results that did not reach their directory, and are whole
// elsewhere on this machine.
type keptError struct {
	cause       error
	dir, advice string
}

func (e *keptError) Error() string {
	return fmt.Sprintf("%v; the results are kept in %s%s", e.cause, e.dir, e.advice)
}

func (e *keptError) Unwrap() error { return e.cause }

// Publish has write fill the staging folder, and then puts its files in place of
// the earlier output. After a failure that output is as it was. It goes on even
// if ctx has ended: an interrupted run is saved too.
func (s *Staged) Publish(ctx context.Context, write func(dir *storage.Folder) error) error {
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
func (s *Staged) PublishOrKeep(ctx context.Context, write func(dir *storage.Folder) error) (err error) {
	ctx = context.WithoutCancel(ctx)
	defer func() {
		_, kept := errors.AsType[*keptError](err)
		if s.endJournal(err == nil || kept) {
			err = fmt.Errorf("%w; the rows are in its %s, which 'tokentape report' opens", err, JournalFile)
		}
	}()
	whole := func(dir *storage.Folder) error {
		if err := s.gather(ctx, dir); err != nil {
			return err
		}
		return write(dir)
	}
	if err := s.fill(whole); err != nil {
		return s.rescue(ctx, s.explain(err), whole)
	}
	err = s.swap(ctx)
	if errors.Is(err, storage.ErrNotUndone) && !storage.IsRemote(s.Name) {
		return s.rescue(ctx, s.explain(err), whole) // some files have left the staging folder
	}
	s.dropStrays()
	if err == nil {
		return nil
	}
	dir, isWhole := s.keep(ctx)
	if !isWhole {
		return s.notKept(s.explain(err), dir)
	}
	return s.keptIn(ctx, dir, s.explain(err))
}

func (s *Staged) fill(write func(dir *storage.Folder) error) error {
	dir, err := s.Folder()
	if err != nil {
		return err
	}
	return dir.Explain(write(dir))
}

func (s *Staged) swap(ctx context.Context) error {
	if s.isPart {
		return nil
	}
	files, err := s.staging.Files(ctx)
	if err != nil {
		return err
	}
	slices.SortStableFunc(files, inWritingOrder)
	switch {
	case s.beside != "":
		err = s.putBeside(ctx, files)
	case s.amends && storage.IsRemote(s.Name):
		err = s.overwrite(ctx, files)
	default:
		err = s.replace(ctx, files)
	}
	if err == nil && s.claim != "" {
		_ = storage.Remove(ctx, s.claim) // one that stays harms no later run
	}
	return err
}

func (s *Staged) replace(ctx context.Context, files []string) error {
	earlier, err := s.earlier(ctx, files)
	if err != nil {
		return err
	}
	return storage.Swap{From: s.staging, To: s.Name, Files: files, Earlier: earlier, Force: s.force}.Do(ctx)
}

// overwrite needs no right to delete. Each object changes at once, and the old
// and the new ones tell of the same run.
func (s *Staged) overwrite(ctx context.Context, files []string) error {
	for _, file := range files {
		if err := s.staging.Upload(ctx, file, storage.Join(s.Name, file), true); err != nil {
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
	return err
}

func (s *Staged) staged(ctx context.Context) (files []string) {
	if s.staging != nil {
		files, _ = s.staging.Files(ctx)
	}
	return files
}

// keep makes the staging folder outlast Close, under a name that shows if it can.
func (s *Staged) keep(ctx context.Context) (dir string, isWhole bool) {
	s.kept = true
	isWhole = s.staging.Keep() == nil
	if !storage.IsRemote(s.Name) {
		_ = s.staging.Rename(freeName(ctx, s.Name, unsavedFolder)) // or the next writer does it
	}
	return s.staging.Local, isWhole
}

// rescue writes everything to one folder under TMPDIR, which is often on another disk.
func (s *Staged) rescue(ctx context.Context, cause error, write func(dir *storage.Folder) error) error {
	staged := s.staged(ctx)
	spare, err := writeSpare(func(dir *storage.Folder) error {
		for _, file := range staged {
			if !isInStep(file) {
				continue
			}
			if err := copyBetween(s.staging, dir, file); err != nil {
				return err
			}
		}
		return write(dir)
	})
	if err == nil {
		s.dropStrays()
		return s.keptIn(ctx, spare, cause)
	}
	var written string
	if len(staged) > 0 && !s.isPart {
		written, _ = s.keep(ctx)
	}
	return s.notKept(cause, written)
}

func (s *Staged) notKept(cause error, written string) error {
	if written != "" {
		written = ", and the part that was written is in " + written
	}
	return fmt.Errorf("%w; TMPDIR could not take the results either%s%s", cause, written, s.otherSteps())
}

func writeSpare(write func(dir *storage.Folder) error) (dir string, err error) {
	dir, err = storage.NewSpare()
	if err != nil {
		return "", err
	}
	if err := write(storage.At(dir)); err != nil {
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
	advice := fmt.Sprintf(" ('tokentape report %s --out %s' %s them)", dir, place, verb)
	if isShard, _ := IsShard(ctx, dir); isShard {
		advice = fmt.Sprintf(" (give that folder to 'tokentape report' in place of this shard's %s)", place)
	} else if others := s.otherSteps(); others != "" {
		advice = fmt.Sprintf("%s ('tokentape report %s --out %s' joins them)", others, dir, s.Name)
	} else if !Exists(dir) && !IsSearch(dir) {
		advice = "" // there are only steps
	}
	return &keptError{cause, dir, advice}
}
