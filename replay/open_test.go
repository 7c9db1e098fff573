package replay_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/parquet-go/parquet-go"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

// savedRun writes a run of varied rows, and returns its directory and its record.
func savedRun(t *testing.T, rows, gaps int) (string, *result.Record) {
	table := rowtable.New()
	defer table.Close()
	for i := range rows {
		table.Append(rowtest.Varied(i, gaps))
	}
	dir, record := t.TempDir(), evaluate.Run(result.Contract{}, table, nil, evaluate.Evidence{})
	if err := rundir.Write(rundir.At(dir), record, table); err != nil {
		t.Fatal(err)
	}
	return dir, record
}

func allRows(ctx context.Context, run string) (rows []*result.Row, last error) {
	for row, err := range replay.ReadRows(ctx, run) {
		if last != nil || (row == nil) == (err == nil) {
			panic("an error must come alone, and last")
		}
		if err != nil {
			last = err
		} else {
			rows = append(rows, row)
		}
	}
	return rows, last
}

func TestARunIsReadFromDiskOrABucketAndItsRowsCanBeKept(t *testing.T) {
	dir, record := savedRun(t, 300, 5)
	var rows []*result.Row
	for i := range 300 {
		rows = append(rows, rowtest.Varied(i, 5))
	}
	buckettest.Start(t)
	remote := buckettest.URL + "/run"
	for _, file := range []string{rundir.RecordFile, rundir.ParquetFile} {
		if err := storage.At(dir).Upload(t.Context(), file, storage.Join(remote, file), false); err != nil {
			t.Fatal(err)
		}
	}
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)

	for _, run := range []string{dir, filepath.Join(dir, "run.json"), remote, remote + "/", remote + "/run.json"} {
		gotRecord, recordErr := replay.ReadResult(t.Context(), run)
		gotRows, rowsErr := allRows(t.Context(), run)
		if err := errors.Join(recordErr, rowsErr); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff([]any{record, rows}, []any{gotRecord, gotRows}, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", run, diff)
		}
		for range replay.ReadRows(t.Context(), run) {
			break
		}
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("it left %v behind", left)
	}

	missing := buckettest.URL + "/other"
	if _, err := replay.ReadResult(t.Context(), missing); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), missing) {
		t.Errorf("the record of a missing run: got %v", err)
	}
	if _, err := allRows(t.Context(), missing); err == nil || !strings.Contains(err.Error(), missing) {
		t.Errorf("the rows of a missing run: got %v", err)
	}
}

func TestRowsThatAreNotTheWholeRunEndInAnError(t *testing.T) {
	other, _ := savedRun(t, 2, 5)
	type textual struct {
		ID   string `parquet:"id"`
		TTFT string `parquet:"ttft_ms"`
	}
	// With this bit flipped, the id column has a type that makes the library panic.
	flipped, err := os.ReadFile(filepath.Join("..", "testdata", "run", "v1", rundir.ParquetFile))
	if err != nil {
		t.Fatal(err)
	}
	flipped[6789] ^= 32
	for name, damage := range map[string]func(file string) error{
		"missing":       os.Remove,
		"cut short":     func(file string) error { return os.Truncate(file, 1000) },
		"another run's": func(file string) error { return os.Rename(filepath.Join(other, rundir.ParquetFile), file) },
		"text columns":  func(file string) error { return parquet.WriteFile(file, []textual{{"a", "b"}}) },
		"a flipped bit": func(file string) error { return os.WriteFile(file, flipped, 0o600) },
	} {
		dir, _ := savedRun(t, 100, 5)
		if err := damage(filepath.Join(dir, rundir.ParquetFile)); err != nil {
			t.Fatal(err)
		}
		if _, err := allRows(t.Context(), dir); err == nil || !strings.Contains(err.Error(), dir) {
			t.Errorf("%s: got %v", name, err)
		}
	}

	dir, _ := savedRun(t, 100, 5)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if rows, err := allRows(ctx, dir); len(rows) > 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %d rows and %v", len(rows), err)
	}
}

func TestReadingRowsHoldsFewOfThem(t *testing.T) {
	const rows = 30_000
	dir, _ := savedRun(t, rows, 5)
	held := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	held() // pooled buffers outlive one collection
	before, count := held(), 0
	for _, err := range replay.ReadRows(t.Context(), dir) {
		if err != nil {
			t.Fatal(err)
		}
		count++
		if count%(rows/3) != 0 {
			continue
		}
		// All of them would take about 15 MB.
		if grown := held() - before; grown > 8<<20 {
			t.Errorf("at row %d it holds %d bytes", count, grown)
		}
	}
	if count != rows {
		t.Errorf("got %d rows", count)
	}
}
