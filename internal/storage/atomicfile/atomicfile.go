// Package atomicfile writes files that appear whole or not at all.
package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/fault"
)

// File is output that takes its final name only on Commit.
type File struct {
	temp  *os.File
	path  string
	force bool
	err   error // the first failed write

	finished, done bool
}

// Create starts a file that only its owner can read, making parent folders as
// needed. Unless force is set, it refuses a path that exists.
func Create(path string, force bool) (*File, error) {
	if path == "" {
		return nil, errors.New("the output path is empty: name a file")
	}
	if err := CheckLocal(path); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if os.IsPathSeparator(path[len(path)-1]) || err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is a folder or a device: name a file to write", path)
	}
	if _, err := os.Lstat(path); err == nil {
		if !force {
			return nil, ExistsError(path)
		}
		// Replace what a link points to, as a shell's > would.
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
	}
	dir, name := filepath.Dir(path), filepath.Base(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, writeError(path, err)
	}
	f := &File{path: path, force: force}
	err = fault.Do(fault.Grow, func() (err error) {
		f.temp, err = os.CreateTemp(dir, name+".*.partial")
		return err
	})
	if err != nil {
		return nil, writeError(path, err)
	}
	return f, nil
}

var likeURL = regexp.MustCompile(`^(?i)(s3:|[a-z][a-z0-9+]+:/)`)

// CheckLocal refuses a URL, which would otherwise make a folder named after its scheme.
func CheckLocal(path string) error {
	scheme := strings.TrimSuffix(likeURL.FindString(path), "/") // the rest can hold a password
	switch {
	case scheme == "":
		return nil
	case strings.EqualFold(scheme, "s3:"):
		return errors.New("an s3:// URL will not do here: give a local path")
	}
	return fmt.Errorf("cannot write to a %s// URL: give a local path or, for traces and runs, an s3:// URL", scheme)
}

// Name is the path that the file will have.
func (f *File) Name() string { return f.path }

// Draft reads what has been written, until Commit.
func (f *File) Draft() (io.ReadCloser, error) { return os.Open(f.temp.Name()) }

// Write adds to the file. After it fails, so do later writes and Commit.
func (f *File) Write(p []byte) (n int, err error) {
	f.grow(func() (err error) {
		n, err = f.temp.Write(p)
		return err
	})
	return n, f.err
}

func (f *File) grow(write func() error) {
	if f.err != nil {
		return
	}
	if err := fault.Do(fault.Grow, write); err != nil {
		f.err = writeError(f.path, err)
	}
}

// Finish makes the content durable. All that is left for Commit is to name it.
func (f *File) Finish() error {
	if !f.finished {
		f.finished = true
		f.grow(f.temp.Sync)
		f.grow(f.temp.Close)
	}
	return f.err
}

// Commit finishes the file and gives it its name. Without force it fails if the
// path has appeared since Create. A failure leaves nothing behind.
func (f *File) Commit() error {
	if f.done {
		return writeError(f.path, fs.ErrClosed)
	}
	defer f.Abort()
	if err := f.Finish(); err != nil {
		return err
	}
	if err := f.publish(); err != nil {
		return err
	}
	SyncFolder(filepath.Dir(f.path))
	return nil
}

// SyncFolder makes the names in a folder outlast a power cut. Not every system
// can, and the files are in place either way.
func SyncFolder(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

func (f *File) publish() error {
	if !f.force {
		// Unlike a rename, a link never replaces its target.
		if os.Link(f.temp.Name(), f.path) == nil {
			return nil
		}
		// Either the path exists, or this file system has no links.
		if _, err := os.Lstat(f.path); err == nil {
			return ExistsError(f.path)
		}
	}
	if err := fault.Do(fault.Rename, func() error { return os.Rename(f.temp.Name(), f.path) }); err != nil {
		return writeError(f.path, err)
	}
	return nil
}

// Abort discards the file. After Commit it does nothing, so it can be deferred.
func (f *File) Abort() {
	if f.done {
		return
	}
	f.done = true
	_ = f.temp.Close()
	_ = os.Remove(f.temp.Name())
}

// ExistsError is the refusal to replace a file.
func ExistsError(path string) error {
	return fmt.Errorf("%s: %w: choose another name, or pass --force to replace it", path, fs.ErrExist)
}

// writeError names the path that the user gave, not the temporary one.
func writeError(path string, err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		err = inner
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

// Write creates a file from what write produces, whole or not at all.
func Write(path string, force bool, write func(io.Writer) error) error {
	f, err := Create(path, force)
	if err != nil {
		return err
	}
	defer f.Abort()
	err = write(f)
	if f.err != nil {
		return f.err // it names the file already
	} else if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return f.Commit()
}
