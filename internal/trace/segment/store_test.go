//go:build unix

package segment

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/format"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openIn(dir string, size int64, encodings ...format.Encoding) *Store {
	return must(Open(Options{Dir: dir, RotateSize: size, Encodings: encodings, Log: slog.New(slog.DiscardHandler)}))
}

func add(s *Store, records int) {
	for range records {
		must(s.Append([]*format.Record{{ID: uuid.New(), Kind: "request"}}))
	}
}

// wantFolder checks each kind of file, named by what follows the stem, for its
// number of records.
func wantFolder(t *testing.T, dir string, want map[string]int) {
	t.Helper()
	got := map[string]int{}
	for _, e := range must(os.ReadDir(dir)) {
		kind := e.Name()[strings.Index(e.Name(), "."):]
		if mode := must(e.Info()).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v", e.Name(), mode)
		}
		in := must(format.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(dir, e.Name()))))))
		_, err := in.Read()
		for got[kind] += 0; err == nil; _, err = in.Read() {
			got[kind]++
		}
		if !errors.Is(err, io.EOF) && !IsOpen(e.Name()) {
			t.Errorf("%s: %v", e.Name(), err)
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("the folder holds %v, want %v", got, want)
	}
}

func TestReplicasRotateInOneFolder(t *testing.T) {
	dir := t.TempDir()
	var replicas sync.WaitGroup
	for range 3 {
		replicas.Go(func() {
			s := openIn(dir, 2000, format.JSONL, format.Parquet)
			add(s, 10)
			if err := s.Close(); err != nil || s.Sealed() < 3 {
				t.Errorf("%d segments, error %v", s.Sealed(), err)
			}
		})
	}
	replicas.Wait()
	wantFolder(t, dir, map[string]int{".jsonl": 30, ".parquet": 30})
}

func TestParquetAloneKeepsJSONLOnlyUntilItIsCopied(t *testing.T) {
	dir := t.TempDir()
	s := openIn(dir, 0, format.Parquet)
	add(s, 2)
	wantFolder(t, dir, map[string]int{".open.jsonl.zst": 2})
	check(t, s.Close())
	wantFolder(t, dir, map[string]int{".parquet": 2})
}

func TestStartSealsWhatACrashLeftButNotALiveSegment(t *testing.T) {
	for encoding, extension := range map[format.Encoding]string{format.JSONL: ".jsonl", format.Zstd: ".jsonl.zst"} {
		dir := t.TempDir()
		live := openIn(dir, 0, encoding)
		add(live, 3)
		flushed := must(os.ReadFile(live.open.path()))
		for name, content := range map[string][]byte{
			"1.open" + extension:              flushed[:len(flushed)-9],
			"1.open" + extension + ".partial": flushed[:20], // a crash in the repair
			"2.open" + extension:              nil,
			"3.parquet.partial":               []byte("PAR1 of a segment that is gone"),
		} {
			check(t, os.WriteFile(filepath.Join(dir, "20260102T150405Z-3fa91c07b2d4-00000"+name), content, 0o600))
		}
		check(t, openIn(dir, 0, encoding, format.Parquet).Close())
		wantFolder(t, dir, map[string]int{".open" + extension: 3, extension: 2, ".parquet": 2})
		add(live, 1)
		check(t, live.Close())
		wantFolder(t, dir, map[string]int{extension: 6, ".parquet": 2})
	}
}

func TestDamagedSegmentsAndOtherFilesAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	names := []string{"20260102T150405Z-3fa91c07b2d4-000001.open.jsonl", "mine.open.jsonl", "mine.parquet.partial"}
	for _, name := range names {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte("junk\nmore\n"), 0o600))
	}
	var log bytes.Buffer
	check(t, must(Open(Options{Dir: dir, Log: slog.New(slog.NewTextHandler(&log, nil))})).Close())
	var left []string
	for _, e := range must(os.ReadDir(dir)) {
		left = append(left, e.Name())
	}
	if !slices.Equal(left, names) || !strings.Contains(log.String(), "cannot finish") {
		t.Errorf("left %q, log:\n%s", left, &log)
	}
}

func TestRecordingGoesOnAfterTheFolderIsDeleted(t *testing.T) {
	dir := t.TempDir()
	s := openIn(dir, 0, format.JSONL)
	add(s, 1)
	check(t, os.RemoveAll(dir))
	add(s, 2)
	check(t, s.Close())
	wantFolder(t, dir, map[string]int{".jsonl": 2})
}

func TestRoomAllowsForCopiesAndForOtherReplicas(t *testing.T) {
	dir := t.TempDir()
	const stem = "20260102T150405Z-3fa91c07b2d4-00000"
	for name, size := range map[string]int{"1.jsonl.zst": 100, "1.parquet": 200, "2.jsonl.zst": 1000, "2.parquet.partial": 10, "3.open.jsonl.zst": 50, "4.txt": 9999} {
		check(t, os.WriteFile(filepath.Join(dir, stem+name), make([]byte, size), 0o600))
	}
	s := must(Open(Options{Dir: dir, MaxDisk: 10000, Log: slog.New(slog.DiscardHandler)}))
	defer s.Close()
	if s.Bytes() != 1360 || s.Room(600) != (10000-600-300-2000-100)/2 {
		t.Errorf("%d bytes, and room for %d", s.Bytes(), s.Room(600))
	}
}
