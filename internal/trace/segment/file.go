package segment

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/tokentape/tokentape/internal/storage/atomicfile"
	"github.com/tokentape/tokentape/internal/storage/filelock"
)

var (
	errTaken = filelock.ErrTaken
	errPanic = errors.New("the trace writer panicked")
)

// claim opens a file and locks it. Where there are no locks, only its owner may
// have it, since a live writer cannot be told from a dead one.
func claim(path string, flags int, owner bool) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) && flags&os.O_CREATE == 0 {
		return nil, errTaken
	} else if err != nil {
		return nil, err
	}
	err = filelock.Try(f)
	// Whoever held the lock a moment ago may have moved the file.
	if (err == nil || owner && !errors.Is(err, errTaken)) && isAt(f, path) {
		return f, nil
	}
	_ = f.Close()
	return nil, errTaken
}

func isAt(f *os.File, path string) bool {
	opened, err1 := f.Stat()
	named, err2 := os.Lstat(path)
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// publish makes a file durable and renames it, with its lock still held.
func publish(f *os.File, path string) error {
	if err := f.Sync(); err != nil {
		return err
	}
	if os.Rename(f.Name(), path) != nil {
		_ = f.Close() // Windows renames no open file
		if err := os.Rename(f.Name(), path); err != nil {
			return err
		}
	}
	atomicfile.SyncFolder(filepath.Dir(path))
	return nil
}

// guarded keeps a panic from ending the process. Its value may quote a prompt.
func guarded(f func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errPanic
		}
	}()
	return f()
}

type countingWriter struct {
	io.Writer
	total *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.total.Add(int64(n))
	return n, err
}

// discard removes a file, with its lock still held.
func discard(f *os.File) error {
	if os.Remove(f.Name()) == nil {
		return nil
	}
	_ = f.Close() // Windows removes no open file
	return os.Remove(f.Name())
}
