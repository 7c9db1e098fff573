package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/storage/atomicfile"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/storage/tempfile"
)

// patience is how long finished work waits for a store that is unavailable.
const patience = 20 * time.Second

// File is output that takes its name only on Commit. Abort discards it, and
// after Commit does nothing, so it can be deferred.
type File interface {
	io.Writer
	Name() string
	Draft() (io.ReadCloser, error) // reads what has been written, until Commit
	Finish() error                 // does all that needs room on the disk
	Commit() error
	Abort()
}

// CommitAll names files that belong together, once every one is whole.
func CommitAll(files ...File) error {
	for _, file := range files {
		if err := file.Finish(); err != nil {
			return err
		}
	}
	for i, file := range files {
		err := file.Commit()
		if err != nil && i > 0 {
			return fmt.Errorf("%s was written, but: %w", files[i-1].Name(), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// CheckWritable finds out, before the work for it is done, whether a small file
// could be created. It writes real bytes, which a full disk or a quota refuses.
func CheckWritable(name string, force bool) error {
	trial, err := Create(name, force)
	if err != nil {
		return err
	}
	defer trial.Abort()
	if _, err := trial.Write(make([]byte, 16<<10)); err != nil {
		return err
	}
	return trial.Finish()
}

// CheckFolder is CheckWritable for a local folder, which it makes if need be.
func CheckFolder(dir string) error {
	if err := CheckWritable(Join(dir, ".tokentape-check"), true); err != nil {
		return folderError(dir, err)
	}
	return nil
}

// Create starts a file that appears whole or not at all. Unless force is set,
// it refuses a name that exists, now or at Commit, with an fs.ErrExist. It takes
// no context because an interrupted command still saves what it has.
func Create(name string, force bool) (File, error) {
	if !IsRemote(name) {
		file, err := atomicfile.Create(name, force)
		if err != nil {
			return nil, err
		}
		return file, nil
	}
	ctx := context.Background()
	if err := checkObjectName(name); err != nil {
		return nil, err
	}
	if err := bucket.CheckWritable(ctx, Dir(name)); err != nil {
		return nil, err
	}
	if !force {
		if found, err := Exists(ctx, name); err != nil {
			return nil, err
		} else if found {
			return nil, atomicfile.ExistsError(name)
		}
	}
	temp, err := tempfile.New()
	if err != nil {
		return nil, &bucket.Error{Verb: "write", URL: name, Cause: noTemporary(err)}
	}
	return &remoteFile{temp: temp, url: name, force: force}, nil
}

func checkObjectName(url string) error {
	clean, err := bucket.Clean(url)
	if err == nil && (strings.HasSuffix(url, "/") || Dir(clean) == clean) {
		return fmt.Errorf("%s is a folder: name a file to write", url)
	}
	return err
}

// A remoteFile waits for its upload without a name, so a killed process leaves nothing.
type remoteFile struct {
	temp  *os.File
	url   string
	force bool
	err   error // the first failed write
	done  bool
}

func (f *remoteFile) Name() string { return f.url }

func (f *remoteFile) Write(p []byte) (int, error) {
	if f.err != nil {
		return 0, f.err
	}
	n, err := f.temp.Write(p)
	if err != nil {
		f.err = &bucket.Error{Verb: "write", URL: f.url, Cause: noTemporary(err)}
	}
	return n, f.err
}

func (f *remoteFile) Finish() error { return f.err }

func (f *remoteFile) Draft() (io.ReadCloser, error) {
	content, err := bucket.Whole(f.temp)
	return io.NopCloser(content), err
}

func (f *remoteFile) Commit() error {
	if f.done {
		return &bucket.Error{Verb: "write", URL: f.url, Cause: fs.ErrClosed}
	}
	defer f.Abort()
	content, err := bucket.Whole(f.temp)
	if err := cmp.Or(f.err, err); err != nil {
		return err
	}
	if err := send(context.Background(), content, f.url, f.force); err != nil {
		kept, keepErr := f.keep()
		if keepErr != nil {
			return fmt.Errorf("%w; TMPDIR could not keep the file either (%s)", err, keepErr.Error())
		}
		return fmt.Errorf("%w; the file is kept as %s", err, kept)
	}
	return nil
}

// keep gives the content a name, since losing it is worse than leaving it.
func (f *remoteFile) keep() (name string, err error) {
	named, err := os.CreateTemp("", "tokentape-*-"+path.Base(f.url))
	if err != nil {
		return "", err
	}
	return named.Name(), fillAndClose(named, f.temp)
}

func (f *remoteFile) Abort() {
	f.done = true
	_ = f.temp.Close()
}

func send(ctx context.Context, content *io.SectionReader, url string, force bool) error {
	err := bucket.Upload{URL: url, Content: content, Replace: force, Patience: patience}.Send(ctx)
	if errors.Is(err, fs.ErrExist) {
		return atomicfile.ExistsError(url)
	}
	return err
}

// WriteFile makes a small file from what write produces, whole or not at all.
// Without force, of several writers one succeeds and the rest get an fs.ErrExist.
func WriteFile(ctx context.Context, name string, force bool, write func(io.Writer) error) error {
	if !IsRemote(name) {
		return atomicfile.Write(name, force, write)
	}
	if err := checkObjectName(name); err != nil {
		return err
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return fmt.Errorf("writing %s: %w", name, err)
	}
	return send(ctx, io.NewSectionReader(bytes.NewReader(content.Bytes()), 0, int64(content.Len())), name, force)
}

// Remove deletes a file, if it is there.
func Remove(ctx context.Context, name string) error {
	if IsRemote(name) {
		return bucket.Remove(ctx, name)
	}
	if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
