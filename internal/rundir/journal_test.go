package rundir

import (
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
)

const bucketRun = buckettest.URL + "/run"

// startRun opens the journal of a run in a bucket.
func startRun(t *testing.T, force bool) (*Staged, *Journal) {
	t.Helper()
	usual := bucketInterval
	bucketInterval = 5 * time.Millisecond
	defer func() { bucketInterval = usual }()
	time.Sleep(2 * time.Millisecond) // journals are named for the time
	out, err := Stage(t.Context(), bucketRun, force, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(out.Close)
	journal := out.Journal(t.Context())
	journal.Open(Opening{Requests: 9})
	return out, journal
}

// finishRows has each row uploaded before the next. Its TTFT is its place.
func finishRows(t *testing.T, j *Journal, places ...int) {
	t.Helper()
	for _, place := range places {
		j.Put(place, rowtest.Completed(float64(place)))
		waitUntil(t, func() bool {
			j.mu.Lock()
			defer j.mu.Unlock()
			return j.unsaved.Len() == 0
		})
	}
}

func waitUntil(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the journal was not uploaded")
		}
	}
}

func mustRecover(t *testing.T, url string, want ...float64) {
	t.Helper()
	dir, err := Fetch(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	record, rows, err := Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	var got []float64
	for _, row := range rowtest.Collect(rows) {
		got = append(got, *row.TTFT)
	}
	if !slices.Equal(got, want) || !record.Recovered || record.Valid {
		t.Errorf("got rows %v, want %v; recovered %v, valid %v", got, want, record.Recovered, record.Valid)
	}
}

func publishRecord(t *testing.T, out *Staged, store *buckettest.Store) {
	t.Helper()
	if err := out.PublishOrKeep(t.Context(), func(dir *storage.Folder) error { return WriteFile(dir, RecordFile, someText) }); err != nil {
		t.Fatal(err)
	}
	if keys := slices.Sorted(maps.Keys(store.Objects())); !slices.Equal(keys, []string{"run/" + RecordFile}) {
		t.Errorf("publishing left %q", keys)
	}
}

func someText(w io.Writer) error {
	_, err := io.WriteString(w, "text")
	return err
}

func TestARunThatDiedIsRecoveredFromTheLatestJournalInABucket(t *testing.T) {
	store := buckettest.Start(t)
	store.WatchTMPDIR(t)
	_, first := startRun(t, false)
	finishRows(t, first, 7, 8)
	first.stop()
	mustRecover(t, bucketRun, 7, 8)

	_, second := startRun(t, false)
	finishRows(t, second, 2, 0, 1)
	second.stop()
	if err := storage.WriteFile(t.Context(), bucketRun+"/journal/notes.txt", false, someText); err != nil {
		t.Fatal(err)
	}
	mustRecover(t, bucketRun, 0, 1, 2)
}

func TestAJournalInABucketLiesBesideAnEarlierRunUntilPublishing(t *testing.T) {
	store := buckettest.Start(t)
	for _, place := range []string{bucketRun, bucketRun + "/unfinished-1"} {
		out, journal := startRun(t, true)
		finishRows(t, journal, 0, 1)
		mustRecover(t, place, 0, 1)
		publishRecord(t, out, store)
	}
}

func TestPublishingRemovesAPartWhoseUploadWasNotConfirmed(t *testing.T) {
	store := buckettest.Start(t)
	out, journal := startRun(t, false)
	finishRows(t, journal, 0)
	parts := len(store.Objects())
	store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/journal/") {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		<-r.Context().Done()
	})
	journal.Put(1, rowtest.Completed(1))
	waitUntil(t, func() bool { return len(store.Objects()) > parts })
	publishRecord(t, out, store)
}

func TestAJournalThatIsGivenUpSaysSoOnce(t *testing.T) {
	var log strings.Builder
	out, err := Stage(t.Context(), storage.Join(t.TempDir(), "run"), false, &log)
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	journal := out.Journal(t.Context())
	journal.stop()
	journal.Put(0, rowtest.Completed(math.NaN()))
	journal.save(t.Context())
	journal.save(t.Context())
	if n := strings.Count(log.String(), "are lost if the run is killed"); n != 1 {
		t.Errorf("%d warnings in %q", n, log.String())
	}
}
