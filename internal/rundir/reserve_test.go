package rundir

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
	"github.com/tokentape/tokentape/replay/result"
)

func TestTwoRunsCannotShareAFolderAtOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	release, err := reserve(dir, false, func() error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	if _, err := reserve(dir, true, func() error { return nil }); err == nil || !strings.Contains(err.Error(), "another run is under way") {
		t.Errorf("the second run got %v", err)
	}
	release()
	if release, err = reserve(dir, false, func() error { return nil }); err != nil {
		t.Fatalf("after the first gave up: %v", err)
	}
	release()
}

func staged(t *testing.T, url string) *Staged {
	t.Helper()
	t.Setenv("TMPDIR", t.TempDir())
	out, err := Stage(t.Context(), url, false, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(out.Close)
	return out
}

func TestOnlyOneOfTwoShardsCanClaimAFolderInABucket(t *testing.T) {
	store := buckettest.Start(t)
	first, second := staged(t, buckettest.URL+"/0"), staged(t, buckettest.URL+"/0")
	if a, b := first.Claim(t.Context(), "p"), second.Claim(t.Context(), "p"); a != nil || b == nil {
		t.Errorf("the first got %v, and the second %v", a, b)
	}
	if err := first.Publish(t.Context(), func(*storage.Folder) error { return nil }); err != nil || len(store.Objects()) > 0 {
		t.Errorf("publishing gave %v, and left %v", err, store.Objects())
	}
	store.Fail(buckettest.Refuse(http.StatusForbidden, "AccessDenied"))
	if err := second.Claim(t.Context(), "p"); err != nil {
		t.Errorf("a store that refuses stopped a shard: %v", err)
	}
}

func TestAShardThatCannotBeUploadedSaysHowToMergeIt(t *testing.T) {
	store := buckettest.Start(t)
	out, rows := staged(t, buckettest.URL+"/0"), rowtable.New(shardRows(0)...)
	store.Fail(buckettest.Refuse(http.StatusForbidden, "AccessDenied"))
	record := evaluate.Run(result.Contract{Output: result.Output{Shard: &result.Shard{Plan: "p", Count: 1}}}, rows, nil, evaluate.Evidence{})
	err := out.PublishOrKeep(t.Context(), func(dir *storage.Folder) error { return Write(dir, record, rows) })
	if !isKept(err) || !strings.Contains(err.Error(), "in place of this shard's URL") || !mustMerge(t, out.staging.Local).Record.Valid {
		t.Errorf("got %v", err)
	}
}
