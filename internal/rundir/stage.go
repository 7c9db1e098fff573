package rundir

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/tokentape/tokentape/internal/render/progress"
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
	replacing bool   // earlier output was there at the start
	beside    string // where it goes instead, if it is unfinished
	release   func()
	claim     string // an object to remove once the run is there
	log       *progress.Log
	journal   *Journal
	spare     string // the folder for it, if it will be unfinished

	staging *storage.Folder // made when first needed
	kept    bool            // Close leaves it
	isPart  bool            // the staging folder is another output's

	// Of a search.
	placed []string          // the steps that go straight to the directory, or are there already
	strays map[string]string // by step, the folders of those that could not be saved
}

// Stage makes sure that a local path or an s3:// URL can take a run, and keeps
// other runs out of a local one. It changes nothing that is there, except to tidy
// up after a writer that died. The log, which can be nil, is told of that.
func Stage(ctx context.Context, dir string, force bool, log io.Writer) (*Staged, error) {
	s := &Staged{Name: dir, force: force, release: func() {}, log: progress.New(log)}
	if dir == "" {
		return s, nil
	}
	if err := s.reserve(ctx); err != nil {
		return nil, err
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
		release, err := reserve(s.Name, s.force, func() error { return s.tidy(ctx) })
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

// Resume is Stage for a search that goes on from the steps in its directory. Those
// that are named to Step stay, and the earlier result makes way even for an unfinished one.
func Resume(ctx context.Context, dir string, log io.Writer) (*Staged, error) {
	if isRun, err := storage.Exists(ctx, storage.Join(dir, RecordFile)); err != nil {
		return nil, err
	} else if isRun {
		return nil, fmt.Errorf("%s holds a replay, and only a search can be resumed", dir)
	}
	s, err := Stage(ctx, dir, true, log)
	if err == nil {
		s.replacing = false
	}
	return s, err
}

// Amend stages files that replace their namesakes in a directory, and no others.
func Amend(dir string) *Staged {
	return &Staged{Name: dir, force: true, amends: true, release: func() {}}
}

// Part stages a run in a folder that belongs to the staging folder of a larger
// output, and is published with that. Messages call it by the name that it will have.
func Part(name string, folder *storage.Folder) *Staged {
	return &Staged{Name: name, staging: folder.Sub(""), isPart: true, kept: true, release: func() {}}
}

// Folder returns the staging folder, for files that are made before Publish.
func (s *Staged) Folder() (*storage.Folder, error) {
	if s.staging == nil {
		staging, err := storage.NewStaging(s.Name)
		if err != nil {
			return nil, err
		}
		s.staging = staging
	}
	return s.staging, nil
}

// Close removes what was staged and is not to be kept, and lets other runs in.
func (s *Staged) Close() {
	s.endJournal(false)
	switch {
	case s.staging == nil:
	case s.kept:
		s.staging.Release()
	default:
		s.staging.Close()
	}
	s.release()
}
