package rundir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

const (
	// A row group is held in memory until it is whole.
	groupRows = 10_000
	groupGaps = 2 << 20
	batchRows = 64
)

func writeParquet(w io.Writer, rows *rowtable.Table) error {
	out := parquet.NewGenericWriter[result.Row](w, parquet.Compression(&parquet.Zstd))
	cursors := make([]*rowtable.Cursor, batchRows)
	for i := range cursors {
		cursors[i] = rows.Cursor(rowtable.WithGaps)
	}
	batch, held, gaps := make([]result.Row, 0, batchRows), 0, 0
	for i := range rows.Len() {
		if row := cursors[len(batch)].Row(i); row != nil {
			batch, held, gaps = append(batch, *row), held+1, gaps+len(row.Gaps)
		}
		full := held == groupRows || gaps >= groupGaps
		if full || len(batch) == batchRows {
			if _, err := out.Write(batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
		if full {
			if err := out.Flush(); err != nil {
				return err
			}
			held, gaps = 0, 0
		}
	}
	_, err := out.Write(batch)
	return cmp.Or(err, rows.Err(), out.Close())
}

// readParquet appends a file's rows to a table.
func readParquet(path string, rows *rowtable.Table) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	file, err := parquet.OpenFile(f, info.Size(), parquet.SkipPageIndex(true))
	if err != nil {
		return err
	}
	in := parquet.NewGenericReader[result.Row](file)
	defer in.Close()
	for batch, before := make([]result.Row, batchRows), rows.Len(); ; {
		n, err := in.Read(batch)
		for i := range n {
			if !sound(&batch[i]) {
				return fmt.Errorf("row %d is damaged", rows.Len()-before+1)
			}
			rows.Append(&batch[i])
		}
		if errors.Is(err, io.EOF) {
			return rows.Err()
		} else if err != nil {
			return err
		}
	}
}

// MaxRepeats bounds --repeat.
const MaxRepeats = 1000

// sound reports whether a row from a file has what the figures rely on.
func sound(r *result.Row) bool {
	sent := r.Sent != nil && r.E2E != nil
	return r.Repeat >= 0 && r.Repeat < MaxRepeats && (sent || r.Result == result.Skipped && r.Sent == nil) &&
		(r.TPOT == nil || sent && r.TTFT != nil && r.OutputTokens != nil)
}
