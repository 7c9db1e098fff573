package replay

import (
	"context"
	"iter"

	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

// ReadResult reads the record of a run that this release or an earlier one wrote.
// The run is named by its directory or its run.json, as a path or an s3:// URL.
// An invalid run is no error: see [result.Record.Valid].
func ReadResult(ctx context.Context, run string) (*result.Record, error) {
	return rundir.FetchRecord(ctx, run)
}

// ReadRows yields a row for each scheduled request of a run, which is named as for
// [ReadResult]. The rows are read as they are needed, so a run of any length takes
// little memory, and each is the caller's to keep. A run in a bucket is first
// copied to nameless temporary files, which go when the loop ends.
//
// An error comes with a nil row, and ends the sequence. It can follow some rows,
// as when the file is damaged further on, and then they are not the whole run.
func ReadRows(ctx context.Context, run string) iter.Seq2[*result.Row, error] {
	return func(yield func(*result.Row, error) bool) {
		folder, err := rundir.Fetch(ctx, run)
		if err != nil {
			yield(nil, err)
			return
		}
		defer folder.Close()
		_, err = rundir.Scan(folder, func(row *result.Row) bool {
			if err := ctx.Err(); err != nil {
				yield(nil, err)
				return false
			}
			kept := *row
			*row = result.Row{} // or the reader would write over what it points to
			return yield(&kept, nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}
