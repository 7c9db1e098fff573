package buckettest

import (
	"net/http"
	"os"
	"runtime"
	"testing"
)

// WatchTMPDIR gives the test an empty TMPDIR, and fails it if anything has a name
// there while the store gets a request. Fail ends the watch. The function that
// it returns looks at once.
func (s *Store) WatchTMPDIR(t *testing.T) (look func(when string)) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file keeps its name on Windows")
	}
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	look = func(when string) {
		if names, err := os.ReadDir(dir); len(names) > 0 || err != nil {
			t.Errorf("%s, TMPDIR holds %v (%v)", when, names, err)
		}
	}
	s.Fail(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		look("during " + r.Method + " " + r.URL.Path)
		store.ServeHTTP(w, r)
	})
	return look
}
