package sanitize_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/sanitize"
)

func keyID(key sanitize.Key) string {
	return must(sanitize.New(key, "")).Record(&format.Record{}).KeyID
}

func TestReplicasThatRaceGetOnePrivateKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "key")
	ids := make([]string, 16)
	var replicas sync.WaitGroup
	for i := range ids {
		replicas.Go(func() { ids[i] = keyID(must(sanitize.LoadKey(path))) })
	}
	replicas.Wait()
	for _, id := range ids {
		if id != keyID(must(sanitize.LoadKey(path))) {
			t.Fatalf("the replicas have keys %v", ids)
		}
	}
	if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
	file, dir := must(os.Stat(path)).Mode().Perm(), must(os.Stat(filepath.Dir(path))).Mode().Perm()
	if runtime.GOOS != "windows" && (file != 0o600 || dir != 0o700) {
		t.Errorf("the file has mode %o and its folder %o", file, dir)
	}
	random := keyID(sanitize.NewKey())
	if other := keyID(must(sanitize.LoadKey(path + "2"))); other == ids[0] || random == keyID(sanitize.NewKey()) {
		t.Error("two new keys are equal")
	}
}

func keyFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestKeyFilesAsEditorsSaveThem(t *testing.T) {
	for _, content := range []string{secret + "\n", "\uFEFF" + secret + "\r\n", "\n " + secret + "\n\n"} {
		if keyID(must(sanitize.LoadKey(keyFile(t, content)))) != keyID(testKey) {
			t.Errorf("%q is another key", content)
		}
	}
}

func TestAShortKeyIsRefusedAndKept(t *testing.T) {
	for _, content := range []string{"", "hunter2\n"} {
		path := keyFile(t, content)
		_, err := sanitize.LoadKey(path)
		if err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "hunter2") || string(must(os.ReadFile(path))) != content {
			t.Errorf("%q: %v", content, err)
		}
	}
}

func TestPrintingShowsNoSecret(t *testing.T) {
	holder := struct {
		Public  sanitize.Key
		private sanitize.Key
	}{testKey, testKey}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		for _, value := range []any{testKey, &testKey, holder, &holder} {
			if text := fmt.Sprintf(verb, value); strings.Contains(text, secret) || strings.Contains(text, fmt.Sprintf("%x", secret)) {
				t.Errorf("%s prints %s", verb, text)
			}
		}
		for _, value := range []any{shaper, *shaper} {
			if text := fmt.Sprintf(verb, value); text != "sanitizer(shape, key "+keyID(testKey)+")" {
				t.Errorf("%s prints %s", verb, text)
			}
		}
	}
}

func TestRandomBytesThatLookLikeUTF16AreNotDecoded(t *testing.T) {
	// Decoded, each unpaired surrogate would become the same replacement character.
	id := func(filling string) string {
		return keyID(must(sanitize.ParseKey("\xff\xfe" + strings.Repeat(filling, 32))))
	}
	if id("\x01\xdc") == id("\x02\xdc") {
		t.Error("two secrets gave one key")
	}
}
