package capture

import (
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
)

func spooledIn(spool, place string) func(*Config) {
	return func(c *Config) {
		c.Out, c.Spool, c.RotateSize = buckettest.URL+"/"+place, spool, 1
		c.Encodings = []format.Encoding{format.Zstd, format.Parquet}
	}
}

// uploaded counts the records in the bucket's files of one kind.
func uploaded(t *testing.T, store *buckettest.Store, pattern string) int {
	dir := t.TempDir()
	for key, content := range store.Objects() {
		if need(filepath.Match("traces/date=????-??-??/*", key)) {
			equal(t, "error", os.WriteFile(filepath.Join(dir, filepath.Base(key)), content, 0o600), nil)
		} else {
			t.Errorf("the bucket holds %s", key)
		}
	}
	return len(readAll(t, dir, pattern))
}

func TestRequestsAreServedAndRecordedWhileTheStoreHangs(t *testing.T) {
	store, spool, revived := buckettest.Start(t), t.TempDir(), make(chan struct{})
	store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-revived
		next.ServeHTTP(w, r)
	})
	g := newRig(t, wellBehaved, spooledIn(spool, "traces/"))
	for range 3 {
		equal(t, "status", g.chat(plainRequest).Status, http.StatusOK)
	}
	eventually(t, "the backlog", func() bool { return g.metric("tokentape_upload_backlog_files") == 6 })
	equal(t, "its size and age show", g.metric("tokentape_upload_backlog_bytes") > 0 && g.metric("tokentape_upload_backlog_age_seconds") > 0, true)
	close(revived)
	equal(t, "error", g.stop(), nil)
	for series, want := range map[string]float64{"uploads_total": 6, "upload_backlog_files": 0, "upload_backlog_age_seconds": 0} {
		equal(t, series, g.metric("tokentape_"+series), want)
	}
	equal(t, "in JSONL", uploaded(t, store, "*.jsonl.zst"), 3)
	equal(t, "in Parquet", uploaded(t, store, "*.parquet"), 3)
	equal(t, "files left", len(need(os.ReadDir(filepath.Join(spool, "tests/traces")))), 0)
}

func TestRefusedFilesWaitForTheNextStartWithTheSamePlace(t *testing.T) {
	store, spool := buckettest.Start(t), t.TempDir()
	store.Fail(buckettest.Refuse(http.StatusForbidden, "AccessDenied"))
	g := newRig(t, wellBehaved, spooledIn(spool, "traces"))
	g.chat(plainRequest)
	err := g.stop()
	if err == nil {
		t.Fatal("no error, with files left")
	}
	said := g.log.String() + err.Error()
	for _, want := range []string{"cannot write to the bucket", "AccessDenied", "files=2", "the next start uploads them"} {
		equal(t, want+" in "+said, strings.Contains(said, want), true)
	}
	equal(t, "a leak", strings.Contains(said, "secret-"), false)
	equal(t, "failures count", g.metric("tokentape_upload_failures_total") > 0, true)

	store.Fail(nil)
	equal(t, "error", newRig(t, wellBehaved, spooledIn(spool, "elsewhere")).stop(), nil)
	equal(t, "objects", len(store.Objects()), 0)
	equal(t, "error", newRig(t, wellBehaved, spooledIn(spool, "traces")).stop(), nil)
	equal(t, "in Parquet", uploaded(t, store, "*.parquet"), 1)
}

func TestClosingGivesUpOnAStoreThatIsSilentOrDown(t *testing.T) {
	silent := func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}
	for _, fault := range []buckettest.Fault{silent, buckettest.Refuse(http.StatusServiceUnavailable, "SlowDown")} {
		buckettest.Start(t).Fail(fault)
		cfg := Config{Out: buckettest.URL, Spool: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
		files, notices := need(newFileSet(cfg)), newNotices(cfg.Logger)
		need(files.Append([]*format.Record{{Kind: "request", ID: [16]byte{1}}}))
		equal(t, "error", files.Close(), nil)
		u := newUploader(cfg.Out, files.dir, files.Store, notices)
		u.every, u.patience = time.Millisecond, 100*time.Millisecond
		u.start()
		equal(t, "an error", u.close() != nil, true)
		equal(t, "files left", len(need(os.ReadDir(files.dir))), 2)
		notices.close()
	}
}

func TestAPlaceThatCannotWorkIsRefusedAtTheStart(t *testing.T) {
	buckettest.Start(t)
	for says, cfg := range map[string]Config{
		"holds no keys":  {Out: "s3://id:secret-1@tests/traces"},
		"a gs:// URL":    {Out: "gs://tests/traces"},
		"a local folder": {Out: buckettest.URL, Spool: buckettest.URL},
		"only for":       {Out: t.TempDir(), Spool: t.TempDir()},
	} {
		if _, err := newFileSet(cfg); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "secret-") {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
