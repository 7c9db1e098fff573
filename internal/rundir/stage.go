package rundir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/bucket"
)

// ErrKept marks results that could not be uploaded, and are on this machine.
var ErrKept = errors.New("the results are kept")

var (
	// A directory that has one of these is whole.
	markers = []string{RecordFile, CapacityFile}
	// One that has any of these is taken.
	claims = []string{RecordFile, ParquetFile, CSVFile, CapacityFile}
)

// Staged is a run directory being written, here or in a bucket. Write to Local,
// then Publish. Close is always due.
type Staged struct {
	*storage.Folder
	force, amends bool
	release       func()
	claim         string // an object to remove once the run is there
}

// Stage is Reserve for a local path or an s3:// URL. For an empty name, Local
// is empty too.
func Stage(ctx context.Context, dir string, force bool) (*Staged, error) {
	release, err := func() {}, error(nil)
	if storage.IsRemote(dir) {
		if err = bucket.CheckWritable(ctx, dir); err == nil {
			_, err = survey(ctx, dir, force)
		}
	} else if dir != "" {
		release, err = Reserve(dir, force)
	}
	if err != nil {
		return nil, err
	}
	folder, err := storage.NewFolder(dir)
	if err != nil {
		return nil, err
	}
	return &Staged{Folder: folder, force: force, release: release}, nil
}

// Amend stages files that replace their namesakes in a directory, and no others.
func Amend(dir string) (*Staged, error) {
	folder, err := storage.NewFolder(dir)
	if err != nil {
		return nil, err
	}
	return &Staged{Folder: folder, force: true, amends: true, release: func() {}}, nil
}

// Close removes what Stage made and nothing needs.
func (s *Staged) Close() {
	s.release()
	s.Folder.Close()
}

// Publish uploads what was written, run.json last, even if ctx has ended: an
// interrupted run is saved too. If it fails, the files stay and it says where.
// It takes the error of the writing, and uploads nothing after one.
func (s *Staged) Publish(ctx context.Context, written error) error {
	if !storage.IsRemote(s.Name) {
		return written
	} else if written != nil {
		s.Keep()
		return written // it names the local folder
	}
	err := s.upload(context.WithoutCancel(ctx))
	if err == nil && s.claim != "" {
		_ = storage.Remove(context.WithoutCancel(ctx), s.claim) // one that stays harms no later run
	}
	if err == nil || s.amends {
		return err
	}
	s.Keep()
	if isShard, _ := IsShard(ctx, s.Local); isShard {
		return fmt.Errorf("%w; %w in %s (give that folder to 'tokentape report' in place of this shard's URL)", err, ErrKept, s.Local)
	}
	return fmt.Errorf("%w; %w in %s ('tokentape report %[3]s --out URL' uploads them)", err, ErrKept, s.Local)
}

func (s *Staged) upload(ctx context.Context) error {
	files, err := s.Files()
	if err != nil {
		return err
	}
	if s.force && !s.amends {
		if err := s.removeEarlier(ctx, files); err != nil {
			return err
		}
	}
	// Of two runs that were given one name, the second stops at its first file.
	order := map[string]int{ParquetFile: -1, RecordFile: 1, CapacityFile: 1}
	slices.SortStableFunc(files, func(a, b string) int { return order[a] - order[b] })
	for _, file := range files {
		if err := s.Upload(ctx, file, s.force); err != nil {
			return err
		}
	}
	return nil
}

// removeEarlier removes the markers of the run or search that is being replaced,
// and then those of its files that nothing will overwrite.
func (s *Staged) removeEarlier(ctx context.Context, files []string) error {
	there, err := survey(ctx, s.Name, true)
	if err != nil {
		return err
	}
	for _, name := range slices.Concat(markers, []string{ParquetFile, CSVFile, RepliesFile}) {
		if slices.Contains(there, name) && (slices.Contains(markers, name) || !slices.Contains(files, name)) {
			if err := storage.Remove(ctx, storage.Join(s.Name, name)); err != nil {
				return err
			}
		}
	}
	if slices.Contains(there, CapacityFile) && slices.Contains(files, RecordFile) {
		return RemoveRemoteSteps(ctx, s.Name, func(string) bool { return true })
	}
	return nil
}

// RemoveRemoteSteps removes the chosen steps of a search in a bucket.
func RemoveRemoteSteps(ctx context.Context, dir string, chosen func(step string) bool) error {
	steps := storage.Join(dir, StepsDir)
	entries, err := bucket.List(ctx, steps, true)
	for _, e := range entries {
		step, _, _ := strings.Cut(e.Path, "/")
		isRun := slices.ContainsFunc(entries, func(e bucket.Entry) bool { return e.Path == step+"/"+RecordFile })
		if err == nil && isRun && stepName.MatchString(step) && chosen(step) {
			err = storage.Remove(ctx, storage.Join(steps, e.Path))
		}
	}
	return err
}

// survey lists the files directly in a bucket's folder. Unless a run is allowed
// there, it is an error to find one.
func survey(ctx context.Context, dir string, allowRun bool) (names []string, err error) {
	entries, err := bucket.List(ctx, dir, false)
	for _, e := range entries {
		if !allowRun && slices.Contains(claims, e.Path) {
			return nil, takenError(dir)
		} else if !e.Folder {
			names = append(names, e.Path)
		}
	}
	return names, err
}

func takenError(dir string) error {
	return fmt.Errorf("%s already holds a run; choose another --out, or pass --force to replace it", dir)
}
