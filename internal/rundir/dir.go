// Package rundir reads and writes the files of a run, on this machine or in a bucket.
package rundir

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay/result"
)

// The files of a run directory.
const (
	RecordFile  = "run.json"
	ParquetFile = "requests.parquet"
	CSVFile     = "requests.csv"
	// CapacityFile marks the directory of a capacity search.
	CapacityFile = "capacity.json"
	// SweepPlanFile marks the directory of a sweep.
	SweepPlanFile = "sweep-plan.json"
	// StepsDir holds the run directory of each of its steps.
	StepsDir = "steps"
)

// DefaultDir names a new directory under runs/ for the time.
func DefaultDir(now time.Time) string {
	base := filepath.Join("runs", now.Format("2006-01-02T150405"))
	dir := base
	for n := 2; ; n++ {
		if _, err := os.Lstat(dir); err != nil {
			return dir
		}
		dir = fmt.Sprintf("%s-%d", base, n)
	}
}

// Write saves a run to a staging folder. run.json comes last, so a folder that has it is whole.
func Write(dir *storage.Folder, record *result.Record, rows *rowtable.Table) error {
	if err := rows.Err(); err != nil {
		return err
	}
	if err := WriteFile(dir, ParquetFile, func(w io.Writer) error { return writeParquet(w, rows) }); err != nil {
		return err
	}
	if err := WriteFile(dir, CSVFile, func(w io.Writer) error { return writeCSV(w, rows) }); err != nil {
		return err
	}
	return WriteFile(dir, RecordFile, func(w io.Writer) error { return WriteJSON(w, record) })
}

// WriteCapacity saves a search's result to a staging folder.
func WriteCapacity(dir *storage.Folder, result any) error {
	return WriteFile(dir, CapacityFile, func(w io.Writer) error { return WriteJSON(w, result) })
}

// WriteFile saves one file of a directory, whole or not at all.
func WriteFile(dir *storage.Folder, name string, write func(io.Writer) error) error {
	return dir.WriteFile(name, func(w io.Writer) error {
		buffered := bufio.NewWriterSize(w, 256<<10)
		if err := write(buffered); err != nil {
			return err
		}
		return buffered.Flush()
	})
}

// WriteJSON writes a value as run.json is written.
func WriteJSON(w io.Writer, value any) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

// Dir takes a directory, or the JSON file in it, for the directory.
func Dir(path string) string {
	if name := filepath.Base(path); name == RecordFile || name == CapacityFile || name == JournalFile {
		return storage.Dir(path)
	}
	return path
}

// At is Fetch for a name that is known to be local.
func At(path string) *storage.Folder { return storage.At(Dir(path)) }

// Exists reports whether a path is a run's directory or its run.json.
func Exists(path string) bool {
	_, err := os.Stat(filepath.Join(Dir(path), RecordFile))
	return err == nil
}

// InSweep reports whether a local directory is a sweep's, or holds the runs of one of its settings.
func InSweep(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, SweepPlanFile))
	return err == nil || Exists(filepath.Join(dir, "1"))
}

// IsSearch reports whether a local directory holds a capacity search.
func IsSearch(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, CapacityFile))
	return err == nil
}

// Copy writes a run that was read from one directory to another, with its
// attachments. [Lacking] tells of those that are not there.
func Copy(from, to *storage.Folder, record *result.Record, rows *rowtable.Table) error {
	replies, err := ReadReplies(from)
	if err != nil {
		return err
	}
	return writeCopy(from, to, record, rows, replies)
}

// writeCopy is Write with replies, and with the attachments that are in from.
func writeCopy(from, to *storage.Folder, record *result.Record, rows *rowtable.Table, replies []Reply) error {
	attachments, _ := attachmentsIn(from, record)
	for _, file := range attachments {
		if err := copyBetween(from, to, file); err != nil {
			return err
		}
	}
	if err := WriteReplies(to, replies); err != nil {
		return err
	}
	return Write(to, record, rows)
}

// ReadRecord reads the run.json of a directory, and leaves the rows unread.
func ReadRecord(dir *storage.Folder) (*result.Record, error) {
	if !dir.Has(RecordFile) {
		return nil, whyNoRun(dir)
	}
	var record result.Record
	if err := ReadJSON(dir, RecordFile, &record); err != nil {
		return nil, err
	}
	return &record, nil
}

func whyNoRun(dir *storage.Folder) error {
	switch _, err := os.Stat(dir.Local); {
	case dir.Has(CapacityFile):
		return fmt.Errorf("%s holds a capacity search; name one of the runs under its steps", dir.Name)
	case errors.Is(err, fs.ErrNotExist) && !storage.IsRemote(dir.Name):
		return fmt.Errorf("%s is not a run directory: there is no such folder", dir.Name)
	case OnlyJournal(dir):
		return fmt.Errorf("the run in %s is under way, or died; 'tokentape report' saves the rows of one that died", dir.Name)
	case dir.Has(baselineRecord):
		return fmt.Errorf("%s holds a search that has not ended; 'tokentape capacity --resume' goes on with it, and each folder under %s is a run", dir.Name, StepsDir)
	}
	return fmt.Errorf("%s is not a run directory: it has no readable %s", dir.Name, RecordFile)
}

// Read opens a run directory, even if the run died. The caller closes the table.
func Read(dir *storage.Folder) (*result.Record, *rowtable.Table, error) {
	rows := rowtable.New()
	record, err := readInto(rows, dir)
	if err != nil {
		rows.Close()
		return nil, nil, err
	}
	return record, rows, nil
}

// readInto appends a run's rows to a table.
func readInto(rows *rowtable.Table, dir *storage.Folder) (*result.Record, error) {
	if OnlyJournal(dir) {
		return recoverInto(rows, dir)
	}
	record, err := Scan(dir, func(row *result.Row) bool {
		rows.Append(row)
		return true
	})
	if err != nil {
		return nil, err
	}
	return record, rows.Err()
}
