package rundir

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay/result"
)

// What the folders are called, with a number, in which output waits beside the earlier one.
const (
	unfinishedFolder = "unfinished"
	unsavedFolder    = "unsaved"
)

// BrokenOff reports whether a run was ended by something other than its own settings.
func BrokenOff(r *result.Record) bool {
	return r.Recovered || r.StoppedBy(result.ReasonInterrupt) || r.StoppedBy(result.ReasonLate)
}

// Unfinished keeps this output from replacing an earlier one. It returns the
// directory that it will be published in: if need be, a new one inside the first.
func (s *Staged) Unfinished(ctx context.Context) string {
	name := s.unfinishedName(ctx)
	if s.replacing {
		s.beside = name
	}
	return name
}

func (s *Staged) unfinishedName(ctx context.Context) string {
	if !s.replacing {
		return s.Name
	}
	if s.spare == "" {
		s.spare = freeName(context.WithoutCancel(ctx), s.Name, unfinishedFolder)
	}
	return s.spare
}

// freeName is inside the directory, since its parent may be read-only, or be the
// folder of shards that a merge reads.
func freeName(ctx context.Context, dir, word string) string {
	for n := 1; ; n++ {
		name := storage.Join(dir, fmt.Sprintf("%s-%d", word, n))
		if !storage.IsRemote(name) {
			if _, err := os.Lstat(name); err != nil {
				return name
			}
		} else if files, _ := storage.Files(ctx, name, true); len(files) == 0 {
			return name // if the store did not answer, the upload still replaces nothing
		}
	}
}

func (s *Staged) putBeside(ctx context.Context, files []string) (err error) {
	if storage.IsRemote(s.Name) {
		err = storage.Swap{From: s.staging, To: s.beside, Files: files}.Do(ctx)
	} else {
		err = s.staging.Rename(s.beside)
		s.kept = err == nil
	}
	if err == nil {
		s.log.Printf("the new output is unfinished, so it is in %s, and the earlier output in %s is unchanged", s.beside, s.Name)
	}
	return err
}

// tidy clears up after writers that died. The caller holds the directory's lock.
func (s *Staged) tidy(ctx context.Context) error {
	for _, left := range storage.Leftovers(s.Name) {
		// The JSON file is the first to go and the last to come.
		if !Exists(s.Name) && !IsSearch(s.Name) {
			restored, err := left.Undo(ctx, inWritingOrder)
			if err != nil {
				return err
			} else if restored {
				s.log.Printf("a command died while saving to %s; the output from before it is back in place", s.Name)
			}
		}
		_ = os.RemoveAll(left.Earlier)

		files, err := storage.Files(ctx, left.New.Local, true)
		if err == nil && !slices.ContainsFunc(files, func(file string) bool { return isClaim(path.Base(file)) }) {
			left.New.Close() // nothing measured is in it
		} else if left.New.Rename(freeName(ctx, s.Name, unfinishedFolder)) == nil {
			s.log.Printf("a command died before its output was in place; what it had written is now in %s", left.New.Local)
		}
	}
	aside, err := SetJournalAside(ctx, s.Name)
	if aside != "" && err == nil {
		s.log.Printf("%s", DiedNotice(aside))
	}
	return err
}
