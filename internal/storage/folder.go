package storage

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/atomicfile"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/storage/fault"
	"github.com/tokentape/tokentape/internal/storage/tempfile"
)

// A Folder is where the files of a named folder are read or written: that folder
// itself, a hidden one inside it, or, for a bucket, files without names under
// TMPDIR, which go with the process. It is not safe for concurrent use.
type Folder struct {
	Name  string // as the user knows it
	Local string // empty while the files have no names

	nameless map[string]*os.File // by path; shared with each Sub
	prefix   string              // of a Sub's paths there
	lock     *os.File            // tells Leftovers that a staging folder is in use
}

// At returns the Folder that is a local folder itself. It need not be closed.
func At(dir string) *Folder { return &Folder{Name: dir, Local: dir} }

// NewFolder is At for a local name. The Folder of a URL begins empty.
func NewFolder(name string) (*Folder, error) {
	if !IsRemote(name) {
		return At(name), nil
	}
	name, err := bucket.Clean(name)
	if err != nil {
		return nil, err
	}
	trial, err := tempfile.New() // better to fail now than after a run
	if err != nil {
		return nil, &bucket.Error{Verb: "use", URL: name, Cause: noTemporary(err)}
	}
	_ = trial.Close()
	return &Folder{Name: name, nameless: map[string]*os.File{}}, nil
}

// Sub returns a folder below this one, or this one for "". Its files stay this
// one's, so it is not closed.
func (f *Folder) Sub(below string) *Folder {
	if f.nameless == nil {
		return &Folder{Name: f.Path(below), Local: filepath.Join(f.Local, below)}
	}
	return &Folder{Name: f.Path(below), nameless: f.nameless, prefix: strings.TrimPrefix(f.key(below)+"/", "/")}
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

// Close discards temporary files.
func (f *Folder) Close() {
	for _, file := range f.nameless {
		_ = file.Close()
	}
	clear(f.nameless)
	if f.nameless == nil && f.Local != f.Name {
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

// Keep gives nameless files their names, in a new folder under TMPDIR that becomes
// Local. After a failure, that holds those that could be moved, if it was made.
func (f *Folder) Keep() (err error) {
	if f.nameless == nil {
		return nil
	}
	if f.Local, err = NewSpare(); err != nil {
		return err
	}
	for below, file := range f.nameless {
		err = cmp.Or(err, moveTo(filepath.Join(f.Local, below), file))
		_ = file.Close()
	}
	f.nameless = nil
	return err
}

// NewSpare makes a folder under TMPDIR for results that cannot reach their place.
func NewSpare() (string, error) { return os.MkdirTemp("", "tokentape-results-*") }

func moveTo(name string, nameless *os.File) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	named, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return fillAndClose(named, nameless)
}

// fillAndClose leaves no file that is not whole.
func fillAndClose(named, nameless *os.File) error {
	err := cmp.Or(tempfile.Move(named, nameless), named.Close())
	if err != nil {
		_ = os.Remove(named.Name())
	}
	return err
}

// Explain makes an error about the temporary files name those that they stand for.
func (f *Folder) Explain(err error) error {
	if err == nil || f.Local == f.Name || f.nameless != nil {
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
