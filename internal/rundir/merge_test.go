package rundir

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
	"github.com/tokentape/tokentape/replay/result"
)

// shardRows are every third request of nine. Shard 2's are slow.
func shardRows(index int) (rows []*result.Row) {
	for i := index; i < 9; i += 3 {
		row := rowtest.Completed(float64(10 + i + index/2*1000))
		row.ID[0], row.Scheduled, row.Sent = byte(i), float64(100*i), new(float64(100*i))
		rows = append(rows, row)
	}
	return rows
}

// saveShard writes one of three shards to dir, which may be in a bucket.
func saveShard(t *testing.T, dir string, index int, change func(*result.Contract, *evaluate.Evidence)) string {
	t.Helper()
	contract := result.Contract{Output: result.Output{
		Started: time.Unix(2e9, 0), Shard: &result.Shard{Plan: "p", Index: index, Count: 3, SLO: []string{"ttft.p50<100ms"}},
	}}
	var seen evaluate.Evidence
	if change != nil {
		change(&contract, &seen)
	}
	out, err := Stage(t.Context(), dir, false, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	rows := rowtable.New(shardRows(index)...)
	if err := out.Publish(t.Context(), func(dir *storage.Folder) error { return Write(dir, evaluate.Run(contract, rows, nil, seen), rows) }); err != nil {
		t.Fatal(err)
	}
	return dir
}

func mustMerge(t *testing.T, names ...string) *Merged {
	t.Helper()
	dirs, err := Expand(t.Context(), names)
	if err != nil {
		t.Fatal(err)
	}
	m, err := Merge(t.Context(), dirs)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m
}

func TestShardsMergeIntoTheFiguresOfAllTheirRows(t *testing.T) {
	buckettest.Start(t)
	for _, folder := range []string{t.TempDir(), buckettest.URL + "/shards"} {
		for index, name := range []string{"/c", "/a", "/b"} {
			saveShard(t, folder+name, index, nil)
		}
		saveShard(t, folder+"/an-earlier-merge", 0, func(c *result.Contract, _ *evaluate.Evidence) { c.Output.Shard = nil })
		m := mustMerge(t, folder)
		want := evaluate.Summarize(rowtable.New(slices.Concat(shardRows(0), shardRows(1), shardRows(2))...))
		if diff := cmp.Diff(want, m.Record.Summary, cmpopts.EquateApprox(1e-12, 0)); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		// The median of all is 16 ms, though shard 2 alone would miss the objective.
		if r := m.Record; !r.Passed() || r.Partial || *r.Objectives.Each[0].Value != 16 || r.Contract.Output.Shards != 3 || r.Contract.Output.Shard != nil {
			t.Errorf("got %+v, with objectives %+v", r, r.Objectives)
		}
		for i, row := range rowtest.Collect(m.Rows) {
			if row.Scheduled != float64(100*i) {
				t.Errorf("row %d was due at %v", i, row.Scheduled)
			}
		}
	}
}

func TestAShardThatIsMissingDoubledOrAstrayMakesTheMergeInvalid(t *testing.T) {
	first, last := saveShard(t, t.TempDir(), 0, nil), saveShard(t, t.TempDir(), 2, nil)
	middle := func(change func(*result.Contract, *evaluate.Evidence)) string {
		return saveShard(t, t.TempDir(), 1, change)
	}
	contract := func(change func(*result.Contract)) []string {
		return []string{middle(func(c *result.Contract, _ *evaluate.Evidence) { change(c) })}
	}
	late, cut := middle(func(_ *result.Contract, e *evaluate.Evidence) { e.Invalid = []string{"it was late"} }), middle(nil)
	if err := os.Truncate(filepath.Join(cut, ParquetFile), 100); err != nil {
		t.Fatal(err)
	}
	copied := middle(nil)
	if err := errors.Join(os.Remove(filepath.Join(copied, ParquetFile)), os.Link(filepath.Join(first, ParquetFile), filepath.Join(copied, ParquetFile))); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		dirs []string
		says string
		rows int
	}{
		{nil, "shard 1/3 is missing", 6},
		{[]string{t.TempDir()}, "is not a run directory", 6},
		{[]string{filepath.Join(first, "absent")}, "there is no such folder", 6},
		{[]string{copied}, "more than one shard holds 3 requests", 6},
		{[]string{cut}, "reading " + cut, 6},
		{[]string{middle(nil), last}, "shard 2/3 is there twice", 9},
		{[]string{late}, "shard 1/3 is invalid: it was late", 9},
		{[]string{middle(nil), late}, "shard 1/3 is there twice", 9}, // restarted, into another folder
		{contract(func(c *result.Contract) { c.Output.Shard = nil }), "is no shard", 6},
		{contract(func(c *result.Contract) { c.Output.Shard.Plan = "q" }), "ran another plan", 6},
		{contract(func(c *result.Contract) { c.Output.Shard.Count = 4 }), "is one of 4 shards, not of 3", 6},
		{contract(func(c *result.Contract) { c.Output.Shard.Index = 3 }), "did not keep to the plan", 6},
		{contract(func(c *result.Contract) { c.Output.Started = c.Output.Started.Add(time.Second) }), "had another --start-at", 6},
		{contract(func(c *result.Contract) { c.Load.Salt = "other" }), "did not keep to the plan", 6},
		{contract(func(c *result.Contract) { c.Workload.Hash = "other" }), "did not keep to the plan", 6},
	} {
		// The odd one comes first, and must not set the standard.
		r := mustMerge(t, append(c.dirs, first, last)...).Record
		if r.Valid || !strings.Contains(strings.Join(r.InvalidReasons, "\n"), c.says) || r.Summary.Scheduled != c.rows || r.Partial != (c.rows < 9) {
			t.Errorf("got %d rows, partial %v and %q; want %d and %q", r.Summary.Scheduled, r.Partial, r.InvalidReasons, c.rows, c.says)
		}
	}
	whole, _ := write(t, rowtest.Completed(1))
	if _, err := Merge(t.Context(), []string{whole, whole}); !errors.Is(err, evaluate.ErrNoShards) {
		t.Errorf("two whole runs gave %v", err)
	}
}

func TestAStoreThatFailsIsAnErrorAndNotAMissingShard(t *testing.T) {
	store := buckettest.Start(t)
	dirs := []string{saveShard(t, buckettest.URL+"/0", 0, nil), saveShard(t, buckettest.URL+"/1", 1, nil)}
	store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/1/"+RecordFile) && r.Method == http.MethodGet {
			buckettest.Refuse(http.StatusForbidden, "AccessDenied")(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	_, expanding := Expand(t.Context(), []string{buckettest.URL})
	_, merging := Merge(t.Context(), dirs)
	for _, err := range []error{expanding, merging} {
		if _, ok := errors.AsType[*bucket.Error](err); !ok {
			t.Errorf("got %v", err)
		}
	}
}

func TestResultsThatCannotBeUploadedAreKept(t *testing.T) {
	store := buckettest.Start(t)
	t.Setenv("TMPDIR", t.TempDir())
	out, err := Stage(t.Context(), buckettest.URL+"/run", false, nil)
	if err != nil {
		t.Fatal(err)
	}
	store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, CSVFile) {
			buckettest.Refuse(http.StatusForbidden, "AccessDenied")(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	rows := rowtable.New(rowtest.Completed(1))
	record := evaluate.Run(result.Contract{}, rows, nil, evaluate.Evidence{})
	err = out.PublishOrKeep(t.Context(), func(dir *storage.Folder) error { return Write(dir, record, rows) })
	out.Close()
	if kept := out.staging.Local; !isKept(err) || !strings.Contains(err.Error(), kept) || !Exists(kept) {
		t.Errorf("got %v", err)
	}
	if store.Objects()["run/"+RecordFile] != nil {
		t.Error("a run that is not whole has its run.json in the bucket")
	}
}

func TestFrozenShardsStillMerge(t *testing.T) {
	r := mustMerge(t, "../../testdata/run/v1-shards").Record
	if !r.Passed() || r.Contract.Output.Shards != 2 || r.Summary.Completed != 6 || len(r.Objectives.Each) != 1 {
		t.Errorf("got %+v", r)
	}
}
