package source

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("error = %v, want one line with %q", err, part)
		}
	}
}

func request(id byte, arrival int64) *format.Record {
	return &format.Record{V: 1, ID: uuid.UUID{id}, Kind: "request", Arrival: arrival, Clock: "utc"}
}

func write(t *testing.T, path string, records ...*format.Record) (stdout []byte) {
	t.Helper()
	var buf bytes.Buffer
	out, err := Create(path, "", false, &buf)
	check(t, err)
	defer out.Abort()
	for _, r := range records {
		check(t, out.Write(r))
	}
	check(t, out.Commit())
	return buf.Bytes()
}

func writeText(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

func open(t *testing.T, stdin io.Reader, paths ...string) *Trace {
	t.Helper()
	tr, err := Open(t.Context(), paths, stdin)
	check(t, err)
	t.Cleanup(func() { check(t, tr.Close()) })
	return tr
}

func wantIDs(t *testing.T, tr *Trace, want ...byte) {
	t.Helper()
	var got []byte
	for i := range tr.Len() {
		r, err := tr.At(i)
		check(t, err)
		got = append(got, r.ID[0])
	}
	if !slices.Equal(got, want) {
		t.Errorf("ids %v, want %v", got, want)
	}
}

func TestFilesMergeByArrivalAndTwinsCountOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	finished := []*format.Record{request(1, 0), request(2, 2000), request(3, 500), request(4, 2100)}
	write(t, "d/a.jsonl.zst", finished...)
	write(t, "d/a.parquet", finished...)
	write(t, "d/replica/b.jsonl", request(5, 600))
	stdin := bytes.NewReader(write(t, "-", request(6, 1)))

	wantIDs(t, open(t, stdin, "d", "-", "./d/a.parquet"), 1, 6, 3, 5, 2, 4)
}

func TestTiesKeepTheirOrder(t *testing.T) {
	var records []*format.Record
	var byArrival [2][]byte
	for id := byte(200); id > 0; id-- {
		records = append(records, request(id, int64(id%2)))
		byArrival[id%2] = append(byArrival[id%2], id)
	}
	wantIDs(t, open(t, bytes.NewReader(write(t, "-", records...)), "-"), slices.Concat(byArrival[:]...)...)
}

func TestFolderSearchPassesOverOtherFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	hidden := string(write(t, "-", request(9, 0)))
	for _, name := range []string{".x.jsonl", ".old/x.jsonl", "x.parquet.partial", "x.txt", "run/run.json", "run/requests.parquet"} {
		writeText(t, "d/"+name, hidden)
	}
	writeText(t, "d/config.json", "{\n}\n")
	writeText(t, "d/log.jsonl", `{"level":"info"}`)
	writeText(t, "d/empty.jsonl", "")
	writeText(t, "d/renamed.json", string(write(t, "-", request(1, 0))))
	write(t, "d/export/requests.parquet", request(2, 1))

	tr := open(t, nil, "d")
	wantIDs(t, tr, 1, 2)
	if w := tr.Warnings(); len(w) != 1 || !strings.Contains(w[0], "log.jsonl was passed over") {
		t.Errorf("warnings %q", w)
	}
}

func TestCutTailIsAWarning(t *testing.T) {
	t.Chdir(t.TempDir())
	text := string(write(t, "-", request(1, 0), request(2, 1)))
	writeText(t, "cut.jsonl", text[:len(text)-20])

	tr := open(t, nil, ".")
	wantIDs(t, tr, 1)
	if w := tr.Warnings(); len(w) != 1 || !strings.Contains(w[0], "cut.jsonl: trace is cut short at line 2") {
		t.Errorf("warnings %q", w)
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	t.Chdir(t.TempDir())
	imported := request(2, 0)
	imported.Clock = "relative"
	write(t, "imported.jsonl", imported)
	write(t, "live.jsonl", request(1, 0))
	write(t, "empty.parquet")
	writeText(t, "none/notes.txt", "hello\n")
	writeText(t, "damaged/a.jsonl", `{"v":1,"id":"0190`+"\n"+string(write(t, "-", request(3, 0))))

	for paths, want := range map[string][]string{
		"":                          {"no trace given"},
		"live.jsonl typo":           {"typo: file does not exist: name a trace"},
		"live.jsonl none":           {"no traces in none"},
		"none/notes.txt":            {"notes.txt: not a tokentape trace"},
		"empty.parquet":             {"no records in empty.parquet"},
		"-":                         {"no records in standard input"},
		"damaged":                   {"a.jsonl: line 1"},
		"live.jsonl imported.jsonl": {"utc arrivals (live.jsonl)", "relative ones (imported.jsonl)"},
	} {
		_, err := Open(t.Context(), strings.Fields(paths), strings.NewReader(""))
		wantError(t, err, want...)
	}
}

func TestRecordsComeBackExactlyToConcurrentReaders(t *testing.T) {
	sample, err := os.ReadFile("../../../testdata/format/v1/sample.jsonl")
	check(t, err)
	sample = append(write(t, "-", request(1, math.MinInt64)), sample...)
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	tr := open(t, bytes.NewReader(sample), "-")
	if named, _ := os.ReadDir(temp); len(named) > 0 {
		t.Errorf("the working copy has a name: %v", named)
	}

	direct, err := format.NewReader(bytes.NewReader(sample))
	check(t, err)
	defer direct.Close()
	var readers sync.WaitGroup
	for i := range 5 {
		want, err := direct.Read()
		check(t, err)
		readers.Go(func() {
			for range 20 {
				got, err := tr.At(i)
				if err != nil || !reflect.DeepEqual(got, want) {
					t.Errorf("At(%d) = %+v, %v; want %+v", i, got, err, want)
					return
				}
				clear(got.Body)
			}
		})
	}
	readers.Wait()
	_, err = tr.At(5)
	wantError(t, err, "no record 5")
}

func TestCancellingEndsAWaitOnStdin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent, terminal := io.Pipe()
		defer terminal.Close()
		ctx, cancel := context.WithCancel(t.Context())
		go func() { synctest.Wait(); cancel() }()
		if _, err := Open(ctx, []string{"-"}, silent); !errors.Is(err, context.Canceled) {
			t.Errorf("error = %v", err)
		}
	})
}

func TestOutputEncoding(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct{ path, enc, starts string }{
		{"a.jsonl", "", `{"v":1`},
		{"a.jsonl.zst", "", "\x28\xb5\x2f\xfd"},
		{"a.PARQUET", "", "PAR1"},
		{"b.jsonl", "parquet", "PAR1"},
		{"-", "", `{"v":1`},
		{"-", "zstd", "\x28\xb5\x2f\xfd"},
		{"-", "parquet", "PAR1"},
	} {
		var stdout bytes.Buffer
		out, err := Create(c.path, c.enc, false, &stdout)
		check(t, err)
		check(t, errors.Join(out.Write(request(1, 0)), out.Commit()))
		data := stdout.Bytes()
		if c.path != "-" {
			data, err = os.ReadFile(c.path)
			check(t, err)
		}
		if !bytes.HasPrefix(data, []byte(c.starts)) {
			t.Errorf("%s as %q starts %.6q", c.path, c.enc, data)
		}
		wantIDs(t, open(t, &stdout, c.path), 1)
	}

	_, err := Create("a.csv", "", false, nil)
	wantError(t, err, ".jsonl, .zst or .parquet")
	_, err = Create("c.jsonl", "csv", false, nil)
	wantError(t, err, "jsonl, zstd or parquet")
	_, err = Create("./a.jsonl", "", false, nil)
	wantError(t, err, "--force")
}

func TestAbortedOutputLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	out, err := Create(filepath.Join(dir, "a.parquet"), "", false, nil)
	check(t, err)
	check(t, out.Write(request(1, 0)))
	out.Abort()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
