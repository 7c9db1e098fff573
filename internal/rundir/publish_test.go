package rundir

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
)

// publish saves files that each hold a record, which names one attachment.
func publish(t *testing.T, dir, version string, files ...string) error {
	t.Helper()
	out, err := Stage(t.Context(), dir, true, nil)
	if err != nil {
		return err
	}
	defer out.Close()
	return out.PublishOrKeep(t.Context(), func(dir *storage.Folder) error {
		for _, file := range files {
			err := WriteFile(dir, file, func(w io.Writer) error {
				_, err := io.WriteString(w, `{"v":1,"contract":{"output":{"attachments":["`+version+`.log"]}}}`)
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func isKept(err error) bool {
	_, kept := errors.AsType[*keptError](err)
	return kept
}

func TestForceRemovesAllOfTheEarlierOutputAndNothingElse(t *testing.T) {
	buckettest.Start(t)
	users := []string{"attachments/mine.log", "notes.txt", "steps/02/notes.txt", "steps/mine/run.json"}
	run := []string{ParquetFile, CSVFile, RepliesFile, RecordFile, "attachments/old.log"}
	search := []string{CapacityFile, "steps/baseline/run.json", "steps/01/run.json", "steps/01/attachments/a"}
	shorter := []string{CapacityFile, "steps/baseline/run.json"}
	for name, c := range map[string]struct{ earlier, next, stay []string }{
		"run by run":         {run, []string{RecordFile}, nil},
		"run by search":      {run, search, nil},
		"search by run":      {search, run, nil},
		"search by search":   {search, shorter, nil},
		"cut search":         {search[1:], shorter, nil},
		"steps of no search": {search[1:], run, search[1:]},
	} {
		for _, dir := range []string{t.TempDir(), storage.Join(buckettest.URL, name)} {
			if err := publish(t, dir, "old", slices.Concat(users, c.earlier)...); err != nil {
				t.Fatal(err)
			}
			if err := publish(t, dir, "new", c.next...); err != nil {
				t.Fatal(err)
			}
			got, err := storage.Files(t.Context(), dir, true)
			want := slices.Sorted(slices.Values(slices.Concat(users, c.next, c.stay)))
			if diff := cmp.Diff(want, got); diff != "" || err != nil {
				t.Errorf("%s in %s: %v (-want +got):\n%s", name, dir, err, diff)
			}
		}
	}
}

func TestAFolderInTheWayOfAFileIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	if err := publish(t, dir, "old", RecordFile, "report.md/notes.txt"); err != nil {
		t.Fatal(err)
	}
	err := publish(t, dir, "new", RecordFile, "report.md")
	record, _ := os.ReadFile(filepath.Join(dir, RecordFile))
	_, lost := os.Stat(filepath.Join(dir, "report.md/notes.txt"))
	if !isKept(err) || lost != nil || !strings.Contains(string(record), "old") {
		t.Errorf("got %v; the user's file: %v; the record: %s", err, lost, record)
	}
}

func TestABucketThatRefusesAnyRequestLosesNoEarlierObject(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	aside := regexp.MustCompile(`set aside in s3://tests/(run/\.earlier-\w+)`)
	for _, lasting := range []bool{false, true} {
		for n := int32(1); ; n++ {
			store := buckettest.Start(t)
			if err := publish(t, buckettest.URL+"/run", "old", ParquetFile, RepliesFile, RecordFile); err != nil {
				t.Fatal(err)
			}
			earlier := store.Objects()
			var writes atomic.Int32
			store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				isWrite := r.Method == http.MethodPut || r.Method == http.MethodDelete
				if isWrite && writes.Add(1) == n || lasting && writes.Load() >= n {
					buckettest.Refuse(http.StatusForbidden, "AccessDenied")(w, r, next)
				} else {
					next.ServeHTTP(w, r)
				}
			})
			err := publish(t, buckettest.URL+"/run", "new", ParquetFile, CSVFile, RecordFile)
			if writes.Load() < n {
				break
			}

			now, place := store.Objects(), "run"
			if err == nil { // only tidying up failed
				if !strings.Contains(string(now["run/"+RecordFile]), "new") || now["run/"+RepliesFile] != nil {
					t.Errorf("write %d: success, with %v", n, slices.Sorted(maps.Keys(now)))
				}
				continue
			}
			if found := aside.FindStringSubmatch(err.Error()); found != nil && lasting {
				place = found[1]
			} else if now["run/"+CSVFile] != nil {
				t.Errorf("write %d: a new file stayed after %v", n, err)
			}
			for key, content := range earlier {
				if key = place + strings.TrimPrefix(key, "run"); !slices.Equal(now[key], content) {
					t.Errorf("write %d: %s is %q after %v", n, key, now[key], err)
				}
			}
		}
	}
}
