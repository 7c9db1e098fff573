package storage

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/atomicfile"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/storage/tempfile"
)

// Content is an open file of a Folder.
type Content interface {
	io.ReadSeekCloser
	io.ReaderAt
}

// borrowed reads a nameless file, which only its Folder may close.
type borrowed struct{ *io.SectionReader }

func (borrowed) Close() error { return nil }

// Path is what messages call a file. Like the other methods, it takes the file's
// path below the folder, with slashes.
func (f *Folder) Path(below string) string { return Join(f.Name, below) }

func (f *Folder) key(below string) string { return path.Join(f.prefix, below) }

// Has reports whether there is a file.
func (f *Folder) Has(below string) bool {
	if f.nameless != nil {
		return f.nameless[f.key(below)] != nil
	}
	_, err := os.Stat(filepath.Join(f.Local, below))
	return err == nil
}

// HasRegular is Has for a file that is no link, folder or device.
func (f *Folder) HasRegular(below string) bool {
	if f.nameless != nil {
		return f.Has(below)
	}
	info, err := os.Lstat(filepath.Join(f.Local, below))
	return err == nil && info.Mode().IsRegular()
}

// Files lists all the files, at any depth.
func (f *Folder) Files(ctx context.Context) (paths []string, err error) {
	if f.nameless == nil {
		return Files(ctx, f.Local, true)
	}
	for _, key := range slices.Sorted(maps.Keys(f.nameless)) {
		if below, inside := strings.CutPrefix(key, f.prefix); inside {
			paths = append(paths, below)
		}
	}
	return paths, nil
}

// Open opens a file for reading. A missing one is an fs.ErrNotExist.
func (f *Folder) Open(below string) (Content, error) {
	if f.nameless == nil {
		file, err := os.Open(filepath.Join(f.Local, below))
		if err != nil {
			return nil, err
		}
		return file, nil
	}
	file := f.nameless[f.key(below)]
	if file == nil {
		return nil, &fs.PathError{Op: "open", Path: f.Path(below), Err: fs.ErrNotExist}
	}
	content, err := bucket.Whole(file)
	if err != nil {
		return nil, err
	}
	return borrowed{content}, nil
}

// ReadFile returns all of a file.
func (f *Folder) ReadFile(below string) ([]byte, error) {
	if f.nameless == nil {
		return os.ReadFile(filepath.Join(f.Local, below))
	}
	content, err := f.Open(below)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

// WriteFile makes or replaces a file, whole or not at all. It uploads nothing.
func (f *Folder) WriteFile(below string, write func(io.Writer) error) error {
	if f.nameless == nil {
		return atomicfile.Write(filepath.Join(f.Local, below), true, write)
	}
	return f.add("write", below, func(file *os.File) error {
		out := &remoteFile{temp: file, url: f.Path(below)}
		if err := write(out); err != nil {
			return cmp.Or(out.err, fmt.Errorf("writing %s: %w", out.url, err))
		}
		return out.err
	})
}

// Download fetches one object into the Folder of a URL.
func (f *Folder) Download(ctx context.Context, below string) error {
	if !filepath.IsLocal(below) {
		return fmt.Errorf("%s holds a key that leads out of it", f.Name)
	}
	return f.add("read", below, func(file *os.File) error { return bucket.Download(ctx, f.Path(below), file) })
}

func (f *Folder) add(verb, below string, fill func(*os.File) error) error {
	file, err := tempfile.New()
	if err != nil {
		return &bucket.Error{Verb: verb, URL: f.Path(below), Cause: noTemporary(err)}
	}
	if err := fill(file); err != nil {
		_ = file.Close()
		return err
	}
	if earlier := f.nameless[f.key(below)]; earlier != nil {
		_ = earlier.Close()
	}
	f.nameless[f.key(below)] = file
	return nil
}

// Upload copies a file to a bucket. Without force it replaces nothing.
func (f *Folder) Upload(ctx context.Context, below, url string, force bool) error {
	content, err := f.Open(below)
	if err != nil {
		return err
	}
	defer content.Close()
	size, err := content.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	return send(ctx, io.NewSectionReader(content, 0, size), url, force)
}
