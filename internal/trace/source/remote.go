package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/trace/segment"
)

// findRemote takes a URL for an object or, failing that, for a folder.
func findRemote(ctx context.Context, url string, copies bool) ([]input, error) {
	url, err := bucket.Clean(url)
	if err != nil {
		return nil, err
	}
	size, absent := bucket.Size(ctx, url)
	if absent == nil && size > 0 { // some stores show a folder as an empty object
		return []input{{path: url}}, nil
	} else if errors.Is(absent, bucket.ErrUnavailable) {
		return nil, absent
	}
	// This also says why an object was refused, which a reply to HEAD cannot.
	entries, err := bucket.List(ctx, url, true)
	switch {
	case err != nil:
		return nil, err
	case len(entries) > 0:
		return chooseObjects(url, entries, copies), nil
	case absent == nil:
		return []input{{path: url}}, nil
	case errors.Is(absent, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w: name a trace file, or the folder given to capture --out", url, fs.ErrNotExist)
	}
	return nil, absent
}

// chooseObjects picks what a search of a local folder would. It can do without a
// segment's copies, since objects are whole and a sealed segment never changes.
func chooseObjects(folder string, entries []bucket.Entry, copies bool) (inputs []input) {
	sizes := make(map[string]int64, len(entries))
	for _, e := range entries {
		sizes[e.Path] = e.Size
	}
	has := func(name string) bool { return sizes[name] > 0 }
	for _, e := range entries {
		switch {
		case slices.ContainsFunc(strings.Split(e.Path, "/"), isHidden), !namedLikeTrace(e.Path):
		case namedLikeResults(e.Path) && has(path.Join(path.Dir(e.Path), "run.json")):
		case !copies && slices.ContainsFunc(segment.Originals(e.Path), has):
		default:
			// Not Join, which would turn a key that no URL can name into another.
			inputs = append(inputs, input{path: folder + "/" + e.Path, found: true})
		}
	}
	return inputs
}
