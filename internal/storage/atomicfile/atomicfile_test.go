package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func start(t *testing.T, path, text string, force bool) *File {
	t.Helper()
	f, err := Create(path, force)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Abort)
	if _, err := io.WriteString(f, text); err != nil {
		t.Fatal(err)
	}
	return f
}

func commit(t *testing.T, f *File) {
	t.Helper()
	if err := f.Commit(); err != nil {
		t.Fatal(err)
	}
}

func wantOnly(t *testing.T, path, text string) {
	t.Helper()
	got, err := os.ReadFile(path)
	entries, _ := os.ReadDir(filepath.Dir(path))
	if err != nil || string(got) != text || len(entries) != 1 {
		t.Fatalf("content %q (%v) among %v; want %q alone", got, err, entries, text)
	}
}

func TestFileAppearsOnlyOnCommit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "folder", "out")
	f := start(t, path, "text", false)
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 || !strings.HasSuffix(entries[0].Name(), ".partial") {
		t.Fatalf("before Commit: %v", entries)
	}
	commit(t, f)
	f.Abort()
	wantOnly(t, path, "text")
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
}

func TestOnlyForceReplaces(t *testing.T) {
	t.Chdir(t.TempDir())
	late := start(t, "out", "late", false)
	commit(t, start(t, "out", "first", false))

	_, again := Create("./out", false)
	for _, err := range []error{again, late.Commit()} {
		if !errors.Is(err, fs.ErrExist) || !strings.Contains(err.Error(), "--force") {
			t.Errorf("error = %v", err)
		}
	}
	wantOnly(t, "out", "first")

	aborted := start(t, "out", "aborted", true)
	aborted.Abort()
	if aborted.Commit() == nil {
		t.Error("Commit succeeded after Abort")
	}
	wantOnly(t, "out", "first")

	commit(t, start(t, "out", "forced", true))
	wantOnly(t, "out", "forced")
}

func TestForceWritesThroughALink(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	commit(t, start(t, target, "old", false))
	if err := os.Symlink(target, link); err != nil {
		t.Skip(err)
	}
	commit(t, start(t, link, "new", true))
	wantOnly(t, target, "new")
}

func TestFolderIsRefusedEvenWithForce(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, dir + "/new/", ""} {
		if _, err := Create(path, true); err == nil || !strings.Contains(err.Error(), "name a file") {
			t.Errorf("Create(%q) = %v", path, err)
		}
	}
}
