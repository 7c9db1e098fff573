package rundir

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
	"github.com/tokentape/tokentape/replay/result"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARunHasNoNameOnItsWayToAndFromABucket(t *testing.T) {
	store := buckettest.Start(t)
	look := store.WatchTMPDIR(t)
	rows := rowtable.New(rowtest.Completed(1))
	record := evaluate.Run(result.Contract{Output: result.Output{Attachments: []string{"a.log"}}}, rows, nil, evaluate.Evidence{})
	out, err := Stage(t.Context(), bucketRun, false, nil)
	must(t, err)
	defer out.Close()
	must(t, out.PublishOrKeep(t.Context(), func(dir *storage.Folder) error {
		must(t, WriteFile(dir, "attachments/a.log", someText))
		must(t, WriteReplies(dir, []Reply{{ID: [16]byte{1}, Reply: []byte("{}")}}))
		return Write(dir, record, rows)
	}))

	from, err := Fetch(t.Context(), bucketRun)
	must(t, err)
	defer from.Close()
	look("once fetched")
	record, rows, err = Read(from)
	must(t, err)
	to, err := Stage(t.Context(), buckettest.URL+"/copy", false, nil)
	must(t, err)
	defer to.Close()
	must(t, to.Publish(t.Context(), func(dir *storage.Folder) error { return Copy(from, dir, record, rows) }))
	objects := store.Objects()
	for _, file := range []string{RecordFile, ParquetFile, CSVFile, RepliesFile, "attachments/a.log"} {
		if len(objects["copy/"+file]) == 0 || !slices.Equal(objects["copy/"+file], objects["run/"+file]) {
			t.Errorf("the copy of %s differs", file)
		}
	}
}

func TestWaitingStepsHaveNoNameUnlessTheirUploadFails(t *testing.T) {
	for _, refused := range []bool{false, true} {
		store := buckettest.Start(t)
		look := store.WatchTMPDIR(t)
		must(t, publish(t, bucketRun, "old", CapacityFile))
		search, err := Stage(t.Context(), bucketRun, true, nil)
		must(t, err)
		name, staging, err := search.Step("baseline")
		must(t, err)
		step := Part(name, staging)
		must(t, step.Check(t.Context(), Size{Runs: 1}))
		must(t, step.PublishOrKeep(t.Context(), func(dir *storage.Folder) error { return WriteFile(dir, RecordFile, someText) }))
		step.Close()
		look("between steps")

		if refused {
			store.Fail(buckettest.Refuse(http.StatusForbidden, "AccessDenied"))
		}
		err = search.PublishOrKeep(t.Context(), func(dir *storage.Folder) error { return WriteFile(dir, CapacityFile, someText) })
		search.Close()
		saved := store.Objects()["run/"+baselineRecord]
		if kept := search.staging.Local; refused && isKept(err) && strings.Contains(err.Error(), kept) {
			saved, err = os.ReadFile(filepath.Join(kept, baselineRecord))
		}
		if string(saved) != "text" || err != nil {
			t.Errorf("refused %v: got %q and %v, with %q", refused, saved, err, slices.Sorted(maps.Keys(store.Objects())))
		}
	}
}
