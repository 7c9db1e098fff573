package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/atomicfile"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/storage/fault"
)

// A Folder is where the files of a named folder are read or written: that folder
// itself, or a temporary one that stands in for it.
type Folder struct {
	Name  string // as the user knows it
	Local string

	lock *os.File // tells Leftovers that a staging folder is in use
}

// NewFolder lets code that knows only local files read a bucket. The Folder of a
// local name is that folder; that of a URL begins empty.
func NewFolder(name string) (*Folder, error) {
	if !IsRemote(name) {
		return &Folder{Name: name, Local: name}, nil
	}
	name, err := bucket.Clean(name)
	if err != nil {
		return nil, err
	}
	local, err := os.MkdirTemp("", "tokentape-*")
	if err != nil {
		return nil, &bucket.Error{Verb: "use", URL: name, Cause: noTemporary(err)}
	}
	return &Folder{Name: name, Local: local}, nil
}

// NewStaging returns an empty Folder from which a Swap can fill the named one. That
// of a local name is inside it: its parent may be read-only, or on another disk.
func NewStaging(name string) (*Folder, error) {
	if IsRemote(name) {
		return NewFolder(name)
	}
	local := Join(name, newPrefix+newID())
	if err := fault.Do(fault.Grow, func() error { return os.Mkdir(local, 0o700) }); err != nil {
		return nil, folderError(name, err)
	}
	lock, _ := tryLock(local) // where there are no locks, nothing is cleared either
	return &Folder{Name: name, Local: local, lock: lock}, nil
}

// folderError names the folder that the user gave, not a hidden file in it.
func folderError(dir string, err error) error {
	return fmt.Errorf("cannot write to %s: %w", dir, cmp.Or(errors.Unwrap(err), err))
}

// Close removes a temporary folder.
func (f *Folder) Close() {
	if f.Local != f.Name {
		_ = os.RemoveAll(f.Local)
	}
	f.Release()
}

// Release is Close for a folder that is to stay.
func (f *Folder) Release() {
	if f.lock != nil {
		_ = f.lock.Close()
	}
}

// Rename gives a staging folder another path on its disk.
func (f *Folder) Rename(to string) error {
	if err := (move{from: f.Local, to: to, name: to}).do(); err != nil {
		return fmt.Errorf("cannot write %w", err)
	}
	f.Local = to
	atomicfile.SyncFolder(filepath.Dir(to))
	return nil
}

// Download copies one object, given by its path below the folder.
func (f *Folder) Download(ctx context.Context, below string) error {
	if !filepath.IsLocal(below) {
		return fmt.Errorf("%s holds a key that leads out of it", f.Name)
	}
	local := filepath.Join(f.Local, below)
	if err := os.MkdirAll(filepath.Dir(local), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(local, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return bucket.Download(ctx, Join(f.Name, below), file)
}

// Explain makes an error about the temporary files name those that they stand for.
func (f *Folder) Explain(err error) error {
	if err == nil || f.Local == f.Name {
		return err
	}
	return renamed{err, f}
}

type renamed struct {
	error
	folder *Folder
}

func (e renamed) Error() string {
	return strings.ReplaceAll(e.error.Error(), e.folder.Local, Join(e.folder.Name))
}
func (e renamed) Unwrap() error { return e.error }
