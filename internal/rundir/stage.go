package rundir

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/bucket"
)

// Staged is the output of one command, on its way to a directory here or in a
// bucket. It is written whole to a staging folder, and only then takes the place
// of what was there. Close is always due.
type Staged struct {
	Name string // of the directory; empty if nothing is to be saved

	force     bool
	amends    bool
	replacing bool // earlier output was there at the start
	release   func()
	claim     string // an object to remove once the run is there

	staging *storage.Folder // made when first needed
	kept    bool            // Close leaves it

	outer   *Staged // the output that this one is a part of
	partial bool    // one of its own parts could not be saved
}

// Stage makes sure that a local path or an s3:// URL can take a run, and keeps
// other runs out of a local one. It changes nothing that is there.
func Stage(ctx context.Context, dir string, force bool) (*Staged, error) {
	s := &Staged{Name: dir, force: force, release: func() {}}
	if dir == "" {
		return s, nil
	}
	if p, ok := ctx.Value(partKey{}).(part); ok {
		s.outer = p.of
		outer, err := p.of.Folder()
		if err != nil {
			return nil, s.failed(err)
		}
		s.Name = filepath.Join(outer, p.below)
	}
	if err := s.reserve(ctx); err != nil {
		return nil, s.failed(err)
	}
	if force {
		// A search that was cut short has left only steps.
		s.replacing = slices.ContainsFunc([]string{RecordFile, ParquetFile, CSVFile, CapacityFile, baselineRecord}, func(file string) bool {
			found, err := storage.Exists(ctx, storage.Join(s.Name, file))
			return found || err != nil
		})
	}
	return s, nil
}

func (s *Staged) reserve(ctx context.Context) error {
	if !storage.IsRemote(s.Name) {
		release, err := reserve(s.Name, s.force)
		s.release = release
		return err
	}
	if err := bucket.CheckWritable(ctx, s.Name); err != nil {
		return err
	}
	there, err := storage.Files(ctx, s.Name, false)
	if err != nil {
		return err
	}
	if !s.force && slices.ContainsFunc(there, isClaim) {
		return takenError(s.Name)
	}
	trial, err := storage.NewStaging(s.Name)
	if err != nil {
		return err
	}
	trial.Close()
	s.Name = trial.Name
	return nil
}

// Amend stages files that replace their namesakes in a directory, and no others.
func Amend(dir string) *Staged {
	return &Staged{Name: dir, force: true, amends: true, release: func() {}}
}

// Folder returns the staging folder, for files that are made before Publish.
func (s *Staged) Folder() (string, error) {
	if s.staging == nil {
		staging, err := storage.NewStaging(s.Name)
		if err != nil {
			return "", err
		}
		s.staging = staging
	}
	return s.staging.Local, nil
}

// Close removes what was staged and is not to be kept, and lets other runs in.
func (s *Staged) Close() {
	if s.staging != nil && !s.kept {
		s.staging.Close()
	}
	s.release()
}

type partKey struct{}

type part struct {
	of    *Staged
	below string
}

// Include returns a context under which a run is saved at a path below this
// output's staging folder, and so published with it. The run still records the
// name that it was given. It travels in a context to pass through replay.Run.
func (s *Staged) Include(ctx context.Context, below string) context.Context {
	return context.WithValue(ctx, partKey{}, part{s, below})
}

// Step returns the directory of a search's step, and the context to run it under.
// Steps appear as they finish, unless they would displace earlier output.
func (s *Staged) Step(ctx context.Context, name string) (context.Context, string) {
	if s.Name == "" {
		return ctx, ""
	}
	if s.replacing {
		ctx = s.Include(ctx, filepath.Join(StepsDir, name))
	}
	return ctx, storage.Join(s.Name, StepsDir, name)
}

// failed keeps the output that this one is a part of from replacing anything.
func (s *Staged) failed(err error) error {
	if s.outer != nil {
		s.outer.partial = true
	}
	return err
}

func (s *Staged) keep() {
	s.kept = true
	if s.outer != nil {
		s.outer.keep()
	}
}
