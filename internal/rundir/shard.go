package rundir

import (
	"context"
	"errors"
	"io/fs"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay/result"
)

// IsShard reports whether a local or remote directory holds one shard of a run.
// It is an error only if a bucket cannot be asked.
func IsShard(ctx context.Context, dir string) (bool, error) {
	text, err := storage.ReadFile(ctx, storage.Join(dir, RecordFile))
	if err != nil && storage.IsRemote(dir) && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	var record result.Record
	return DecodeJSON(dir, text, &record) == nil && record.Contract.Output.Shard != nil, nil
}

// Expand puts the shards in a folder in place of that folder.
func Expand(ctx context.Context, names []string) (dirs []string, err error) {
	for _, name := range names {
		shards, err := shardsIn(ctx, Dir(name))
		if err != nil {
			return nil, err
		} else if len(shards) == 0 {
			shards = []string{Dir(name)}
		}
		dirs = append(dirs, shards...)
	}
	return dirs, nil
}

func shardsIn(ctx context.Context, dir string) (shards []string, err error) {
	if isRun, err := storage.Exists(ctx, storage.Join(dir, RecordFile)); isRun || err != nil {
		return nil, err
	}
	runs, err := storage.Folders(ctx, dir, RecordFile)
	if !storage.IsRemote(dir) {
		err = nil // reading it as a run says what is wrong
	}
	for _, one := range runs {
		if is, err := IsShard(ctx, one); err != nil {
			return nil, err
		} else if is {
			shards = append(shards, one)
		}
	}
	return shards, err
}
