package storage

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
)

func drafted(t *testing.T, name string) (File, []byte) {
	t.Helper()
	content := make([]byte, 600_000)
	_, _ = rand.Read(content)
	file, err := Create(name, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(file.Abort)
	if _, err := file.Write(content); err != nil {
		t.Fatal(err)
	}
	return file, content
}

func TestAFileHasNoNameOnItsWayToABucket(t *testing.T) {
	store := buckettest.Start(t)
	look := store.WatchTMPDIR(t)
	file, content := drafted(t, buckettest.URL+"/trace.jsonl")
	look("once written")
	draft, err := file.Draft()
	if err != nil {
		t.Fatal(err)
	}
	defer draft.Close()
	if read, err := io.ReadAll(draft); err != nil || !bytes.Equal(read, content) {
		t.Errorf("the draft has %d bytes: %v", len(read), err)
	}
	if err := file.Commit(); err != nil || !bytes.Equal(store.Objects()["trace.jsonl"], content) {
		t.Errorf("the object differs: %v", err)
	}
	look("once uploaded")
}

func TestAFileThatCannotBeUploadedIsKeptWhereTheErrorSays(t *testing.T) {
	store := buckettest.Start(t)
	t.Setenv("TMPDIR", t.TempDir())
	file, content := drafted(t, buckettest.URL+"/trace.jsonl")
	store.Fail(buckettest.Refuse(http.StatusForbidden, "AccessDenied"))
	err := file.Commit()
	if err == nil {
		t.Fatal("the refusal was not reported")
	}
	file.Abort()
	_, name, _ := strings.Cut(err.Error(), "kept as ")
	if kept, _ := os.ReadFile(name); !bytes.Equal(kept, content) || !strings.HasSuffix(name, "trace.jsonl") {
		t.Errorf("%d bytes are kept after: %v", len(kept), err)
	}
}
