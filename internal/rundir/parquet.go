package rundir

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/storage"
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
	batch := make([]result.Row, 0, batchRows)
	var held, gaps int // in the row group
	for i := range rows.Len() {
		if row := cursors[len(batch)].Row(i); row != nil {
			batch = append(batch, *row)
			held++
			gaps += len(row.Gaps)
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
	if err := rows.Err(); err != nil {
		return err
	}
	if _, err := out.Write(batch); err != nil {
		return err
	}
	return out.Close()
}

// readParquet shows a function each row of a run, until it returns false.
func readParquet(dir *storage.Folder, visit func(*result.Row) (more bool)) error {
	f, err := dir.Open(ParquetFile)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	var in *parquet.GenericReader[result.Row]
	err = withoutPanic(func() error {
		file, err := parquet.OpenFile(f, size, parquet.SkipPageIndex(true))
		if err == nil {
			in = parquet.NewGenericReader[result.Row](file)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer in.Close()

	batch, number := make([]result.Row, batchRows), 0
	for {
		var n int
		readErr := withoutPanic(func() (err error) {
			n, err = in.Read(batch)
			return err
		})
		for i := range n {
			number++
			if !sound(&batch[i]) {
				return fmt.Errorf("row %d is damaged", number)
			}
			if !visit(&batch[i]) {
				return nil
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// withoutPanic makes a call to the library, which panics at some columns that it cannot convert.
func withoutPanic(call func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it is damaged, or its columns are not those of a run")
		}
	}()
	return call()
}

// MaxRepeats bounds --repeat.
const MaxRepeats = 1000

// sound reports whether a row from a file has what the figures rely on.
func sound(r *result.Row) bool {
	switch {
	case r.Repeat < 0 || r.Repeat >= MaxRepeats:
		return false
	case r.Sent == nil:
		return r.Result == result.Skipped && r.TPOT == nil
	case r.TPOT != nil && (r.TTFT == nil || r.OutputTokens == nil):
		return false
	default:
		return r.E2E != nil
	}
}
