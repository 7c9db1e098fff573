package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/fault"
)

// An outputRig runs commands in this process, where their writes can be failed.
// Its working folder holds a trace, frozen shards, a run and a search.
type outputRig struct {
	*testing.T
	target         string
	sent, measured atomic.Int32 // requests
	refusing       atomic.Bool
	onMeasure      atomic.Pointer[func(n int32)] // called as each measured request arrives
	interrupt      atomic.Pointer[context.CancelFunc]
	log            bytes.Buffer // of the last command
}

const (
	quickReplay = "replay t.jsonl --target SIM --concurrency 1 --warmup 0 --save-replies"
	quickSearch = "capacity t.jsonl --target SIM --slo e2e.p50<1m --by concurrency --warmup 0"
)

func newOutputRig(t *testing.T) *outputRig {
	r := &outputRig{T: t}
	simulator := sim.New(sim.Config{Instant: true})
	t.Cleanup(simulator.Close)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.sent.Add(1)
		if r.refusing.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if request.URL.Path == "/metrics" {
			http.NotFound(w, request) // or each run would wait for the counters to settle
			return
		}
		if request.Header.Get("X-Tokentape-Phase") == "measure" {
			n := r.measured.Add(1)
			if call := r.onMeasure.Load(); call != nil {
				(*call)(n)
			}
		}
		simulator.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	r.target = server.URL

	work := quickFolder(t)
	r.check(os.CopyFS(filepath.Join(work, "shards"), os.DirFS("../../testdata/run/v1-shards")))
	t.Chdir(work)
	t.Setenv("TMPDIR", quickFolder(t))
	t.Setenv("TOKENTAPE_KEY", strings.Repeat("0123456789abcdef", 4))
	for _, name := range []string{"prompt.txt", "old.log", "new.log"} {
		r.check(os.WriteFile(name, []byte("the text of "+name), 0o600))
	}
	r.must("generate --out raw.jsonl --requests 2 --max-tokens 2 --prompt-file prompt.txt")
	r.must("sanitize raw.jsonl --mode redact --out t.jsonl")
	r.must(quickReplay + " --attach old.log --out run")
	r.must(quickSearch + " --steps 1,2 --out search")
	return r
}

// quickFolder is in memory where the system has such a disk, since these tests sync thousands of files.
func quickFolder(t *testing.T) string {
	const memory, enough = "/dev/shm", 32 << 20
	if free, _ := storage.Room(memory); free < enough {
		return t.TempDir()
	}
	dir, err := os.MkdirTemp(memory, "tokentape-test-*")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (r *outputRig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// run returns an error only if the command could not do its job. A busy machine can fail a check.
func (r *outputRig) run(command string) error {
	app := newApp()
	r.log.Reset()
	r.measured.Store(0)
	app.Writer, app.ErrWriter = io.Discard, &r.log
	args, err := flagsFirst(app, strings.Fields("tokentape "+strings.ReplaceAll(command, "SIM", r.target)))
	r.check(err)
	ctx, interrupt := context.WithCancel(r.Context())
	defer interrupt()
	r.interrupt.Store(&interrupt)
	err = app.RunContext(ctx, args)
	if exitCode(err) == exitCheckFailed {
		return nil
	}
	return err
}

func (r *outputRig) must(command string) {
	r.Helper()
	r.check(r.run(command))
}

// contents maps each path in a folder to its bytes. A folder's path ends in a slash.
func (r *outputRig) contents(dir string) map[string]string {
	found := map[string]string{}
	r.check(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			found[path+"/"] = ""
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		found[path] = string(content)
		return err
	}))
	return found
}

// reset makes the folder "out" a fresh copy of another, and empties TMPDIR.
func (r *outputRig) reset(earlier string) {
	r.check(os.RemoveAll("out"))
	r.check(os.CopyFS("out", os.DirFS(earlier)))
	r.check(os.RemoveAll(os.Getenv("TMPDIR")))
	r.check(os.Mkdir(os.TempDir(), 0o700))
}

// names lists the paths in a folder.
func (r *outputRig) names(dir string) []string { return slices.Sorted(maps.Keys(r.contents(dir))) }

// A failure says whether a write fails, given its kind and how far it comes after the chosen one.
type failure func(kind fault.Kind, after int) bool

func oneWrite(_ fault.Kind, after int) bool    { return after == 0 }
func fullDisk(kind fault.Kind, after int) bool { return after >= 0 && kind == fault.Grow || after == 0 }
func deadDisk(_ fault.Kind, after int) bool    { return after >= 0 }

// failEach runs a command once for each of its writes, with that write failing and
// with the folder "out" a fresh copy of earlier.
func (r *outputRig) failEach(earlier, command string, fails failure, inspect func(n int, err error)) {
	try := func(chosen int) (writes int, err error) {
		r.reset(earlier)
		stop := fault.Inject(func(kind fault.Kind) error {
			writes++
			if chosen > 0 && fails(kind, writes-chosen) {
				return syscall.ENOSPC
			}
			return nil
		})
		defer stop()
		err = r.run(command)
		return writes, err
	}
	writes, err := try(0)
	r.check(err)
	if writes == 0 || maps.Equal(r.contents("out"), r.contents(earlier)) {
		r.Fatalf("with no failure, %d writes changed nothing", writes)
	}
	whole := r.names("out")
	r.Logf("%d writes", writes)
	for n := 1; n <= writes; n++ {
		switch _, err := try(n); {
		case err == nil && strings.Contains(r.log.String(), "the step waits in"):
			if !slices.Equal(r.names("out"), whole) || len(r.names(os.TempDir())) > 1 {
				r.Errorf("write %d: a step that was saved late left %q, and %q in TMPDIR", n, r.names("out"), r.names(os.TempDir()))
			}
		case !errors.Is(err, syscall.ENOSPC):
			r.Errorf("write %d of %d failed, and the command gave %v", n, writes, err)
		default:
			inspect(n, err)
		}
	}
}

// changes lists what differs between earlier and "out", apart from a new folder that the command names.
func (r *outputRig) changes(earlier string, err error) (paths []string) {
	before, now := r.contents(earlier), r.contents("out")
	for path, content := range before {
		if left, found := now[path]; !found || left != content {
			paths = append(paths, path)
		}
	}
	said := fmt.Sprint(&r.log, err)
	for path := range now {
		folder := waitingFolder.FindString(path)
		named := folder != "" && strings.Contains(said, "out/"+folder)
		if _, found := before[path]; !found && !named {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

var (
	waitingFolder = regexp.MustCompile(`^(\.new|unsaved|unfinished)-\w+`)
	keptIn        = regexp.MustCompile(`the results are kept in ([^\s;]+)`)
	setAsideIn    = regexp.MustCompile(`set aside in ([^\s;]+)`)
)

// mustRead checks that a folder holds a whole run, or a search with its steps.
func (r *outputRig) mustRead(dir string) {
	r.Helper()
	runs := []string{dir}
	if rundir.IsSearch(dir) {
		search, err := capacity.Read(rundir.At(dir))
		r.check(err)
		runs = []string{dir + "/steps/baseline"}
		for i := range search.Steps {
			runs = append(runs, fmt.Sprintf("%s/steps/%02d", dir, i+1))
		}
	}
	for _, run := range runs {
		_, rows, err := rundir.Read(rundir.At(run))
		r.check(err)
		rows.Close()
		_, err = rundir.ReadReplies(rundir.At(run))
		r.check(err)
	}
}

func TestAFailureAtAnyWriteLeavesTheEarlierOutputWhole(t *testing.T) {
	for _, c := range []struct {
		name, earlier, command string
		fails                  failure
		keepsLoad              bool // a run that has been measured must be kept whole
	}{
		{"replay", "run", quickReplay + " --attach new.log --out out --force", oneWrite, true},
		{"replay on a full disk", "run", quickReplay + " --out out --force", fullDisk, false},
		{"capacity", "search", quickSearch + " --steps 1 --out out --force", oneWrite, false},
		{"report", "run", "report other --out out --force", oneWrite, false},
		{"report on a full disk", "run", "report other --out out --force", fullDisk, false},
		{"report in place", "search", "report out", oneWrite, false},
		{"report of a search", "run", "report search --out out --force", oneWrite, false},
		{"merge", "search", "report shards --out out --force", oneWrite, false},
	} {
		runApart(t, c.name, func(t *testing.T) {
			r := newOutputRig(t)
			r.must(quickReplay + " --attach new.log --out other")
			r.failEach(c.earlier, c.command, c.fails, func(n int, err error) {
				changed := r.changes(c.earlier, err)
				if strings.Contains(err.Error(), "the rows are in its journal.jsonl") {
					changed = slices.DeleteFunc(changed, func(file string) bool { return file == rundir.JournalFile })
				}
				if len(changed) > 0 {
					t.Errorf("write %d: %q changed after: %v", n, changed, err)
				}
				kept := keptIn.FindAllStringSubmatch(err.Error(), -1)
				if c.keepsLoad && r.measured.Load() > 0 && (kept == nil || len(r.contents(kept[0][1])) != len(r.contents("other"))) {
					t.Errorf("write %d: the new run is not whole after: %v", n, err)
				}
				if strings.Contains(err.Error(), ".new-") && !strings.Contains(err.Error(), " in out/.new-") {
					t.Errorf("write %d: the error names a staging folder: %v", n, err)
				}
				for _, folder := range kept {
					r.mustRead(folder[1])
				}
			})
		})
	}
}

func TestASwapThatCannotBeUndoneSaysWhereTheEarlierFilesAre(t *testing.T) {
	r := newOutputRig(t)
	r.failEach("run", "report shards --out out --force", deadDisk, func(n int, err error) {
		left := r.contents("out")
		if aside := setAsideIn.FindStringSubmatch(err.Error()); aside != nil {
			maps.Copy(left, r.contents(aside[1]))
			if rundir.Exists("out") {
				t.Errorf("write %d: a mix of two runs passes for one", n)
			}
		}
		for path, content := range r.contents("run") {
			if left[path] != content {
				t.Errorf("write %d: %s is lost after: %v", n, path, err)
			}
		}
		if err := r.run("report shards --out out"); err == nil || len(r.changes("run", nil)) > 0 {
			t.Errorf("write %d: the next command gave %v, and left %q changed", n, err, r.changes("run", nil))
		}
	})
}

func TestFilesThatBelongTogetherAreWholeBeforeAnyIsReplaced(t *testing.T) {
	r := newOutputRig(t)
	r.check(os.Mkdir("files", 0o700))
	for _, name := range []string{"a.jsonl", "a.jsonl.manifest.json", "a.md", "a.xml", "bench.json"} {
		r.check(os.WriteFile(filepath.Join("files", name), []byte("earlier"), 0o600))
	}
	for _, command := range []string{
		"sanitize t.jsonl --mode shape --share --out out/a.jsonl",
		"corpus t.jsonl --size 1 --out out/a.jsonl",
		"compare run search/steps/01 --markdown out/a.md --junit out/a.xml",
		"report run --vllm-bench out/bench.json",
		"audit t.jsonl --review out/a.md",
		"inspect t.jsonl --html out/a.md",
		"convert t.jsonl --out out/a.jsonl",
		"convert t.jsonl --to openai-batch --model m --out out/a.jsonl",
		"generate --requests 2 --out out/a.jsonl",
		"replay t.jsonl --target SIM --warmup 0 --prepare out/a.md",
	} {
		r.failEach("files", command+" --force", oneWrite, func(n int, err error) {
			for _, path := range r.changes("files", err) {
				// Only the naming of a second file can still fail.
				if !strings.HasPrefix(err.Error(), "out/"+path+" was written") {
					t.Errorf("%s, write %d: %s changed after: %v", command, n, path, err)
				}
			}
		})
	}
}

func TestASourceThatIsDamagedOrIsTheDestinationCostsNothing(t *testing.T) {
	r := newOutputRig(t)
	r.check(os.CopyFS("out", os.DirFS("run")))
	r.check(os.CopyFS("damaged", os.DirFS("run")))
	r.check(os.WriteFile(filepath.Join("damaged", rundir.RepliesFile), []byte("{\n"), 0o600))
	err := r.run("report damaged --out out --force")
	if err == nil || !strings.Contains(err.Error(), "line 1") || len(r.changes("run", err)) > 0 {
		t.Errorf("got %v, or the earlier run changed", err)
	}

	absolute, err := filepath.Abs("search")
	r.check(err)
	r.must("report search --force --out " + absolute)
	if !rundir.Exists("search/steps/02") {
		t.Error("a copy of a search onto itself lost its steps")
	}
}

func TestNoLoadIsSentWithoutRoomForItsResults(t *testing.T) {
	r := newOutputRig(t)
	free, known := storage.Room(".")
	if !known {
		t.Skip("the free room cannot be told here, on " + runtime.GOOS)
	}
	if err := os.Truncate("new.log", 2*free); err != nil { // a sparse file takes no room
		t.Skip("this disk takes no file that is larger than itself:", err)
	}
	r.check(os.CopyFS("out", os.DirFS("run")))
	r.sent.Store(0)
	r.refusing.Store(true) // so that even without the check, no run gets as far as filling the disk
	for _, command := range []string{quickReplay, quickSearch} {
		err := r.run(command + " --attach new.log --out out --force")
		if err == nil || !strings.Contains(err.Error(), "MiB free") || r.sent.Load() > 0 || len(r.changes("run", err)) > 0 {
			t.Errorf("%s sent %d requests, and gave %v", command, r.sent.Load(), err)
		}
	}
}
