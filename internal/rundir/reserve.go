package rundir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/atomicfile"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/storage/filelock"
)

// reserve makes sure that a run can be written to a local directory, and keeps
// other runs out of it until release is called. That also removes the directory
// if it is new and empty. Where there are locks, tidy is called under this one.
func reserve(dir string, force bool, tidy func() error) (release func(), err error) {
	if err := atomicfile.CheckLocal(dir); err != nil {
		return nil, err
	}
	made := missingFolders(dir)
	removeMade := func() {
		for _, d := range made {
			_ = os.Remove(d) // fails, as it should, if anything was written there
		}
	}
	if err := storage.CheckFolder(dir); err != nil {
		removeMade()
		if taken := checkFree(dir, force); taken != nil {
			return nil, taken
		}
		return nil, err
	}

	held, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	switch locked := filelock.Try(held); {
	case errors.Is(locked, filelock.ErrTaken):
		err = busyError(dir)
	case locked == nil:
		err = tidy()
	}
	if err == nil {
		err = checkFree(dir, force) // tidy may have put a run back
	}
	if err != nil {
		_ = held.Close()
		return nil, err
	}
	return sync.OnceFunc(func() {
		removeMade()
		_ = held.Close()
	}), nil
}

// missingFolders lists dir and those of its parents that do not exist, deepest first.
func missingFolders(dir string) (missing []string) {
	for d := filepath.Clean(dir); d != filepath.Dir(d); d = filepath.Dir(d) {
		if _, err := os.Lstat(d); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, d)
	}
	return missing
}

func checkFree(dir string, force bool) error {
	for _, name := range claims {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); err == nil && !force {
			return takenError(dir)
		} else if err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder, where a file must go; move it, or choose another --out", path)
		}
	}
	return nil
}

func takenError(dir string) error {
	return fmt.Errorf("%s already holds a run; choose another --out, or pass --force to replace it", dir)
}

func busyError(dir string) error {
	return fmt.Errorf("another run is under way in %s; give each run, and each shard, its own --out", dir)
}

// Claim stands for the lock that a bucket does not have: of several that give one
// name, only the first succeeds. A store that does not answer stops nobody.
func (s *Staged) Claim(ctx context.Context, name string) error {
	if !storage.IsRemote(s.Name) {
		return nil
	}
	url := storage.Join(s.Name, ".started-"+name)
	err := bucket.Upload{URL: url, Content: io.NewSectionReader(strings.NewReader(""), 0, 0)}.Send(ctx)
	if errors.Is(err, fs.ErrExist) {
		return busyError(s.Name)
	} else if err == nil {
		s.claim = url
	}
	return nil
}
