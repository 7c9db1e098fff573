package rundir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/storage"
)

// Step returns the directory of a search's step. Steps appear there as they finish,
// unless they would displace earlier output: then they wait in the folder for a [Part].
func (s *Staged) Step(name string) (dir string, staging *storage.Folder, err error) {
	if s.Name == "" {
		return "", nil, nil
	}
	dir = storage.Join(s.Name, StepsDir, name)
	if !s.replacing {
		s.LeaveStep(name)
		return dir, nil, nil
	}
	folder, err := s.Folder()
	if err != nil {
		return "", nil, err
	}
	return dir, folder.Sub(StepsDir + "/" + name), nil
}

// LeaveStep makes a step that is in the directory a part of the new output.
func (s *Staged) LeaveStep(name string) { s.placed = append(s.placed, name) }

// TakeStep reports whether the error of a step only says that it was kept
// elsewhere. If so, it is saved from there with the search.
func (s *Staged) TakeStep(name string, err error) bool {
	kept, ok := errors.AsType[*keptError](err)
	if !ok {
		return false
	}
	if s.strays == nil {
		s.strays = map[string]string{}
	}
	s.strays[name] = kept.dir
	s.log.Printf("%v; the step waits in %s until the search ends", kept.cause, kept.dir)
	return true
}

// KeepSteps saves the steps of a search that has no result, and that are not in place yet.
func (s *Staged) KeepSteps(ctx context.Context) error {
	if len(s.strays) == 0 && !slices.ContainsFunc(s.staged(ctx), isInStep) {
		return nil
	}
	s.Unfinished(ctx)
	return s.PublishOrKeep(ctx, func(*storage.Folder) error { return nil })
}

// gather copies the stray steps into the search in dir.
func (s *Staged) gather(ctx context.Context, dir *storage.Folder) error {
	for name, from := range s.strays {
		files, err := storage.Files(ctx, from, true)
		if err != nil {
			return err
		}
		if _, err := copyFiles(ctx, from, dir.Sub(StepsDir+"/"+name), files); err != nil {
			return err
		}
	}
	return nil
}

// dropStrays is due once they have been gathered in a folder that stays.
func (s *Staged) dropStrays() {
	for _, dir := range s.strays {
		_ = os.RemoveAll(dir)
	}
	s.placed = slices.DeleteFunc(s.placed, func(name string) bool { return s.strays[name] != "" })
	s.strays = nil
}

// otherSteps says where the steps are that are not with the rest of a search.
func (s *Staged) otherSteps() (text string) {
	for _, name := range slices.Sorted(maps.Keys(s.strays)) {
		text += fmt.Sprintf("; %s/%s is in %s", StepsDir, name, s.strays[name])
	}
	if slices.ContainsFunc(s.placed, func(name string) bool { return s.strays[name] == "" }) {
		text += "; the steps that were saved before are in " + storage.Join(s.Name, StepsDir)
	}
	return text
}

func (s *Staged) isPlaced(file string) bool {
	return slices.ContainsFunc(s.placed, func(name string) bool { return strings.HasPrefix(file, StepsDir+"/"+name+"/") })
}

// CopySteps copies the steps of a local or remote search into a staging folder, byte
// for byte. It returns the files' paths below the search.
func CopySteps(ctx context.Context, search string, to *storage.Folder) ([]string, error) {
	files, err := storage.Files(ctx, storage.Join(search, StepsDir), true)
	if err != nil {
		return nil, err
	}
	for i, file := range files {
		files[i] = StepsDir + "/" + file
	}
	return copyFiles(ctx, search, to, slices.DeleteFunc(files, func(file string) bool { return !isInStep(file) }))
}

// copyFiles leaves out links and keys that could lead out of a folder that someone else made.
func copyFiles(ctx context.Context, from string, to *storage.Folder, files []string) (copied []string, err error) {
	for _, file := range files {
		source := storage.Join(from, file)
		if !filepath.IsLocal(file) || !storage.IsRemote(from) && !storage.At(from).HasRegular(file) {
			continue
		}
		if err := CopyFile(ctx, source, to, file); err != nil {
			return nil, err
		}
		copied = append(copied, file)
	}
	return copied, nil
}

// CopyFile copies a local or remote file into a staging folder.
func CopyFile(ctx context.Context, source string, dir *storage.Folder, name string) error {
	f, err := storage.Open(ctx, source)
	if err != nil {
		return err
	}
	return copyAndClose(f, dir, name)
}

func copyBetween(from, to *storage.Folder, name string) error {
	f, err := from.Open(name)
	if err != nil {
		return err
	}
	return copyAndClose(f, to, name)
}

func copyAndClose(f io.ReadCloser, dir *storage.Folder, name string) error {
	defer f.Close()
	return WriteFile(dir, name, func(w io.Writer) error {
		_, err := io.Copy(w, f)
		return err
	})
}
