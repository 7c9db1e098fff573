package rundir

import (
	"context"
	"fmt"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay/result"
)

// FetchRecord reads the record of a local or remote run, and downloads nothing else.
func FetchRecord(ctx context.Context, name string) (*result.Record, error) {
	if !storage.IsRemote(name) {
		return ReadRecord(At(name))
	}
	url := storage.Join(Dir(name), RecordFile)
	text, err := storage.ReadFile(ctx, url)
	if err != nil {
		return nil, err
	}
	var record result.Record
	if err := DecodeJSON(url, text, &record); err != nil {
		return nil, err
	}
	return &record, nil
}

// Scan shows a function each row of a run, until it returns false, and
// returns the run's record. The next row is read into the same memory, so to keep
// one, copy the struct and clear it.
func Scan(dir *storage.Folder, visit func(*result.Row) (more bool)) (*result.Record, error) {
	record, err := ReadRecord(dir)
	if err != nil {
		return nil, err
	}
	count, more := 0, true
	err = readParquet(dir, func(row *result.Row) bool {
		count++
		more = visit(row)
		return more
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", dir.Path(ParquetFile), err)
	}
	if more && count != record.Summary.Scheduled {
		return nil, fmt.Errorf("%s has %d rows, and its %s says %d", dir.Name, count, RecordFile, record.Summary.Scheduled)
	}
	return record, nil
}
