package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/storage/tempfile"
)

// Exists reports whether there is a file of this name. A bucket that cannot be
// asked gives an error, not a no.
func Exists(ctx context.Context, name string) (bool, error) {
	if !IsRemote(name) {
		_, err := os.Lstat(name)
		return err == nil, nil
	}
	_, err := bucket.Size(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Open opens a file for reading. An object is first copied whole, to a file
// without a name, so that a broken connection cannot pass for a damaged file.
func Open(ctx context.Context, name string) (*os.File, error) {
	if !IsRemote(name) {
		return os.Open(name)
	}
	file, err := tempfile.New()
	if err != nil {
		return nil, &bucket.Error{Verb: "read", URL: name, Cause: noTemporary(err)}
	}
	if err := bucket.Download(ctx, name, file); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// noTemporary does not wrap its cause, which would pass for a missing object.
func noTemporary(err error) error {
	return errors.New("it needs a temporary file; set TMPDIR to a folder that can be written (" + err.Error() + ")")
}

// ReadFile returns all of a small file. A missing one is an fs.ErrNotExist.
func ReadFile(ctx context.Context, name string) ([]byte, error) {
	file, err := Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Files lists the files directly in a folder or, if deep, all those below it, by
// their paths with slashes. What is missing, or no folder, holds none.
func Files(ctx context.Context, dir string, deep bool) (paths []string, err error) {
	if IsRemote(dir) {
		entries, err := bucket.List(ctx, dir, deep)
		for _, e := range entries {
			if !e.Folder {
				paths = append(paths, e.Path)
			}
		}
		return paths, err
	}
	if !isFolder(dir) {
		return nil, nil
	}
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("cannot list %s: %w", dir, err)
		case !entry.IsDir():
			paths = append(paths, path)
		case !deep && path != ".":
			return fs.SkipDir
		}
		return nil
	})
	return paths, err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Folders lists, by name, the folders directly under dir that hold a file
// called marker.
func Folders(ctx context.Context, dir, marker string) ([]string, error) {
	names, err := children(ctx, dir)
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, name := range names {
		if found, err := Exists(ctx, Join(dir, name, marker)); err != nil {
			return nil, err
		} else if found {
			folders = append(folders, Join(dir, name))
		}
	}
	return folders, nil
}

// children are the names in dir that may be folders.
func children(ctx context.Context, dir string) (names []string, err error) {
	if !IsRemote(dir) {
		entries, err := os.ReadDir(dir)
		for _, e := range entries {
			names = append(names, e.Name())
		}
		return names, err
	}
	entries, err := bucket.List(ctx, dir, false)
	for _, e := range entries {
		if e.Folder {
			names = append(names, e.Path)
		}
	}
	slices.Sort(names)
	return names, err
}
