package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/trace/segment"
)

// stdio is the path that stands for standard input or output.
const stdio = "-"

// An input is one stream that may hold a trace.
type input struct {
	path  string
	found bool // met in a folder, so it may well be something else
}

func (in input) name() string {
	if in.path == stdio {
		return "standard input"
	}
	return in.path
}

func (in input) plainJSON() bool { return strings.EqualFold(filepath.Ext(in.path), ".json") }

// find lists the inputs of each path, so that a mistyped one is reported before
// any time is spent reading. From a bucket it takes a segment's copies only on
// request, as when they may have to make up for damage.
func find(ctx context.Context, paths []string, copies bool) ([][]input, error) {
	if len(paths) == 0 {
		return nil, errors.New("no trace given: name a file, a folder, or - for standard input")
	}
	inputs := make([][]input, len(paths))
	for i, path := range paths {
		inputs[i] = []input{{path: path}}
		if path == stdio {
			continue
		}
		if storage.IsRemote(path) {
			var err error
			if inputs[i], err = findRemote(ctx, path, copies); err != nil {
				return nil, err
			}
			continue
		}
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w: name a trace file, or the folder given to capture --out", path, fs.ErrNotExist)
		}
		if err == nil && info.IsDir() {
			inputs[i], err = search(ctx, path)
		}
		if err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// search follows links to files but not to folders, which could loop.
func search(ctx context.Context, dir string) ([]input, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var inputs []input
	for _, e := range entries {
		name, path := e.Name(), filepath.Join(dir, e.Name())
		switch {
		case isHidden(name):
		case e.IsDir():
			below, err := search(ctx, path)
			if err != nil {
				return nil, err
			}
			inputs = append(inputs, below...)
		case mayBeTrace(path):
			inputs = append(inputs, input{path: path, found: true})
		}
	}
	return inputs, nil
}

func isHidden(name string) bool {
	// lost+found is at the top of most mounted volumes, and only root may list it.
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".partial") || name == "lost+found"
}

func namedLikeTrace(path string) bool {
	return slices.Contains([]string{".jsonl", ".zst", ".parquet", ".json", ".ndjson", ".gz", ".csv", ".tsv"}, strings.ToLower(filepath.Ext(path)))
}

func namedLikeResults(path string) bool {
	return slices.Contains([]string{"run.json", "requests.parquet", "requests.csv"}, filepath.Base(path))
}

func mayBeTrace(path string) bool {
	if !namedLikeTrace(path) {
		return false
	}
	if namedLikeResults(path) {
		if _, err := os.Stat(filepath.Join(filepath.Dir(path), "run.json")); err == nil {
			return false
		}
	}
	// A file that cannot be examined is kept, so that opening it reports why.
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular()
}

// content is an open input. Reader is the file itself where there is one, so
// that Parquet can seek in it.
type content struct {
	Reader io.Reader
	Close  func()
}

func (in input) open(ctx context.Context, stdin io.Reader) (content, error) {
	if in.path == stdio {
		if stdin == nil {
			return content{}, errors.New("not available here: name a file")
		}
		return interruptible(ctx, stdin), nil
	}
	f, err := storage.Open(ctx, in.path)
	// A running capture may have sealed the segment since it was listed.
	for _, path := range segment.Successors(in.path) {
		if errors.Is(err, fs.ErrNotExist) {
			f, err = storage.Open(ctx, path)
		}
	}
	if err != nil {
		return content{}, cmp.Or(errors.Unwrap(err), err) // the caller names the file
	}
	stop := context.AfterFunc(ctx, func() { _ = f.Close() })
	return content{f, func() { stop(); _ = f.Close() }}, nil
}

// interruptible lets Ctrl-C end a wait on a silent terminal or pipe. The read
// in progress cannot be ended, so the copy stops when that returns.
func interruptible(ctx context.Context, r io.Reader) content {
	out, in := io.Pipe()
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	stop := context.AfterFunc(ctx, func() { _ = out.Close() })
	return content{out, func() { stop(); _ = out.Close() }}
}
