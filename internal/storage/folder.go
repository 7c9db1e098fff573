package storage

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/bucket"
)

// A Folder lets code that knows only local files work on a bucket. For a local
// name it is that folder itself; for a URL, a temporary one.
type Folder struct {
	Name  string // as the user knows it
	Local string // where to read and write
	keep  bool
}

// NewFolder returns the Folder for a name. That of a URL begins empty.
func NewFolder(name string) (*Folder, error) {
	if !IsRemote(name) {
		return &Folder{Name: name, Local: name, keep: true}, nil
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

// Close removes a temporary folder, unless it is to be kept.
func (f *Folder) Close() {
	if !f.keep {
		_ = os.RemoveAll(f.Local)
	}
}

// Keep leaves the local files in place at Close.
func (f *Folder) Keep() { f.keep = true }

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

// Upload copies one file to the bucket. Without force it replaces nothing.
func (f *Folder) Upload(ctx context.Context, below string, force bool) error {
	return upload(ctx, filepath.Join(f.Local, below), Join(f.Name, below), force)
}

// Files lists the paths of the local files below the folder.
func (f *Folder) Files() (paths []string, err error) {
	err = fs.WalkDir(os.DirFS(f.Local), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

// Explain makes an error about the temporary files name the bucket's.
func (f *Folder) Explain(err error) error {
	if err == nil || f.keep {
		return err
	}
	return renamed{err, f}
}

type renamed struct {
	error
	folder *Folder
}

func (e renamed) Error() string {
	return strings.ReplaceAll(e.error.Error(), e.folder.Local, e.folder.Name)
}
func (e renamed) Unwrap() error { return e.error }
