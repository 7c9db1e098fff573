package keyfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAKeyIsAnnouncedOnlyWhenItIsMade(t *testing.T) {
	path, out := filepath.Join(t.TempDir(), "key"), t.TempDir()
	for _, want := range []bool{true, false} {
		found, err := Load(path, out)
		if err != nil || found.Key.IsZero() || (found.Notice != "") != want {
			t.Errorf("want a notice: %v; got %q and the error %v", want, found.Notice, err)
		}
	}
}

func TestAKeyAmongTheTracesIsRefusedAndNotMade(t *testing.T) {
	out, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	folders := []string{out, filepath.Join(out, "new")}
	if os.Symlink(out, link) == nil {
		folders = append(folders, link)
	}
	for _, folder := range folders {
		_, err := Load(filepath.Join(folder, "key"), out)
		if _, refused := errors.AsType[SettingError](err); !refused {
			t.Errorf("a key in %s gives the error %v", folder, err)
		}
	}
	if made, _ := os.ReadDir(out); len(made) > 0 {
		t.Errorf("%s was made", made[0].Name())
	}
}
