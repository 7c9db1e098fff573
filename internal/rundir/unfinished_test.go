package rundir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/fault"
)

// versions lists the files in a folder, each with the version that publish gave it.
func versions(t *testing.T, dir string) (files []string) {
	t.Helper()
	files, err := storage.Files(t.Context(), dir, true)
	if err != nil {
		t.Fatal(err)
	}
	for i, file := range files {
		if text, _ := os.ReadFile(filepath.Join(dir, file)); strings.Contains(string(text), "new.log") {
			files[i] += " (new)"
		}
	}
	return files
}

func TestTheNextWriterTidiesUpAfterOneThatWasKilled(t *testing.T) {
	run := []string{ParquetFile, RecordFile, "attachments/old.log"}
	next := []string{RepliesFile, ParquetFile, RecordFile}
	for _, earlier := range [][]string{run, {CapacityFile, baselineRecord}, nil} {
		dir, moments := t.TempDir(), t.TempDir()
		if err := publish(t, dir, "old", slices.Concat(earlier, []string{".new-mine/notes"})...); err != nil {
			t.Fatal(err)
		}
		before := versions(t, dir)

		// What a kill leaves is the folder as it was before some write.
		var killed []string
		stop := fault.Inject(func(kind fault.Kind) error {
			if kind != fault.Rename {
				return nil
			}
			killed = append(killed, filepath.Join(moments, fmt.Sprint(len(killed))))
			return os.CopyFS(killed[len(killed)-1], os.DirFS(dir))
		})
		err := publish(t, dir, "new", next...)
		stop()
		if err != nil {
			t.Fatal(err)
		}

		for n, dir := range killed {
			var log strings.Builder
			out, err := Stage(t.Context(), dir, true, &log)
			if err != nil {
				t.Fatal(err)
			}
			out.Close()
			kept := versions(t, filepath.Join(dir, "unfinished-1"))
			left := slices.DeleteFunc(versions(t, dir), func(file string) bool { return strings.HasPrefix(file, "unfinished-1/") })
			wasWhole := n >= len(next)
			if !slices.Equal(left, before) || wasWhole && len(kept) != len(next) || len(kept) > 0 != strings.Contains(log.String(), "unfinished-1") {
				t.Errorf("killed at rename %d over %q: left %q, kept %q, and said %q", n, earlier, left, kept, &log)
			}
		}
	}
}

func TestTidyingSparesALivingWriterAndAFinishedSwap(t *testing.T) {
	dir := t.TempDir()
	if err := publish(t, dir, "new", RecordFile, ".earlier-ABCDEFGH/"+ParquetFile); err != nil {
		t.Fatal(err)
	}
	redrawing := Amend(dir)
	defer redrawing.Close()
	staging, err := redrawing.Folder()
	if err != nil {
		t.Fatal(err)
	}
	out, err := Stage(t.Context(), dir, true, nil)
	if err != nil {
		t.Fatal(err)
	}
	out.Close()
	if _, err := os.Stat(staging.Local); err != nil || !slices.Equal(versions(t, dir), []string{"run.json (new)"}) {
		t.Errorf("got %v, and %q", err, versions(t, dir))
	}
}
