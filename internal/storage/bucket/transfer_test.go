package bucket

import (
	"errors"
	"io/fs"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
)

func TestAnUploadInPartsDoesNotOverwriteOneThatOvertookIt(t *testing.T) {
	defer func(usual int64) { partSize = usual }(partSize)
	partSize = 4
	store := buckettest.Start(t)
	var overtaken, aborted atomic.Bool
	store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("partNumber") == "2" && !overtaken.Swap(true) {
			if err := upload("the quicker one").Send(t.Context()); err != nil {
				t.Error(err)
			}
		}
		if r.Method == http.MethodDelete && r.URL.Query().Has("uploadId") {
			aborted.Store(true)
		}
		next.ServeHTTP(w, r)
	})
	slower := upload("the slower one")
	if err := slower.Send(t.Context()); !errors.Is(err, fs.ErrExist) || string(store.Objects()["folder/file"]) != "the quicker one" || !aborted.Load() {
		t.Errorf("got %v, the bucket holds %q, and the parts were given up: %v", err, store.Objects(), aborted.Load())
	}
	slower.Replace = true
	if err := slower.Send(t.Context()); err != nil || string(store.Objects()["folder/file"]) != "the slower one" {
		t.Errorf("got %v, and the bucket holds %q", err, store.Objects())
	}
}
