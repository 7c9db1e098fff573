package main

import (
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
	"github.com/tokentape/tokentape/internal/storage/fault"
)

// at has something happen when each command's nth measured request arrives.
func (r *outputRig) at(n int32, happen func()) {
	r.onMeasure.Store(new(func(arrived int32) {
		if arrived == n {
			happen()
		}
	}))
}

func (r *outputRig) mustSay(text string) {
	r.Helper()
	if !strings.Contains(r.log.String(), text) {
		r.Errorf("%q is not in:\n%s", text, &r.log)
	}
}

func TestUnfinishedOutputWaitsBesideTheEarlier(t *testing.T) {
	r := newOutputRig(t)
	r.check(os.CopyFS("damaged", os.DirFS("shards")))
	r.check(os.WriteFile("damaged/1/"+rundir.ParquetFile, []byte("PAR1"), 0o600))
	interrupt := func() { (*r.interrupt.Load())() }
	die := func() { r.refusing.Store(true) }
	for _, c := range []struct {
		name, earlier, command string
		at                     int32
		happen                 func()
		holds                  string
	}{
		{"interrupted replay", "run", "replay t.jsonl --target SIM --warmup 0 --rate 4 --burstiness inf", 1, interrupt, ""},
		{"interrupted between repeats", "run", quickReplay + " --repeat 2", 2, interrupt, ""},
		{"server dies in a search", "search", quickSearch + " --steps 1,2", 4, die, ""},
		{"search with only a baseline", "search", quickSearch + " --steps 1", 2, die, "/steps/baseline"},
		{"damaged shard", "run", "report damaged", 0, nil, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r.T = t
			r.reset(c.earlier)
			r.refusing.Store(false)
			r.at(c.at, c.happen)
			err := r.run(c.command + " --out out --force")
			if changed := r.changes(c.earlier, err); len(changed) > 0 {
				t.Errorf("%q changed after: %v", changed, err)
			}
			r.mustSay("it is in out/unfinished-1")
			r.mustRead("out/unfinished-1" + c.holds)
		})
	}
}

func TestARunThatItsOwnSettingsStopStillReplaces(t *testing.T) {
	r := newOutputRig(t)
	for _, flags := range []string{"--slo e2e.max<0.001ms --fail-fast --concurrency 1 --repeat 3", "--rate 1 --burstiness inf --duration 10ms --users 2"} {
		r.reset("run")
		r.must("replay t.jsonl --target SIM --warmup 0 --out out --force " + flags)
		record, err := rundir.ReadRecord(rundir.At("out"))
		r.check(err)
		if record.Summary.Completed > 2 || record.Contract.Output.Dir != "out" {
			t.Errorf("%s: %d requests were completed, and it left %q", flags, record.Summary.Completed, r.names("out"))
		}
	}
}

func TestACopyOfASearchHasItsSteps(t *testing.T) {
	r := newOutputRig(t)
	store := buckettest.Start(t)
	r.must("report search --out " + buckettest.URL + "/search")
	r.must("report " + buckettest.URL + "/search --out copy")
	steps := r.contents("search/steps")
	search, err := capacity.Read(rundir.At("copy"))
	r.check(err)
	if !maps.Equal(r.contents("copy/steps"), steps) || search.Steps[1].Dir != "copy/steps/02" {
		t.Errorf("the copy has %q, and a step in %s", r.names("copy"), search.Steps[1].Dir)
	}

	r.must("report shards/0 --force --out " + buckettest.URL + "/search")
	if objects := store.Objects(); objects["search/unfinished-1/run.json"] == nil || objects["search/capacity.json"] == nil {
		t.Errorf("half a merge left %q", slices.Sorted(maps.Keys(objects)))
	}

	r.check(os.RemoveAll("copy/steps/01"))
	r.must("report copy --out search --force")
	if !maps.Equal(r.contents("search/steps"), steps) || r.log.Len() > 0 {
		t.Errorf("copying it back left %q, and said: %s", r.names("search"), &r.log)
	}
	r.must("report copy --out second")
	r.mustSay(`"steps/01" is missing from copy`)

	r.check(os.Remove("search/" + rundir.CapacityFile))
	if err := r.run("report copy --out search"); err == nil || !maps.Equal(r.contents("search/steps"), steps) {
		t.Errorf("steps were replaced without --force, and the error is %v", err)
	}

	r.check(os.Remove("run/attachments/old.log"))
	r.must("report run --out third")
	r.mustSay(`"attachments/old.log" is missing from run`)
}

func TestNothingHasANameInTMPDIROnItsWayToOrFromABucket(t *testing.T) {
	r := newOutputRig(t)
	store := buckettest.Start(t)
	look := store.WatchTMPDIR(t)
	for _, command := range []string{
		"sanitize raw.jsonl --mode redact --out URL/t.jsonl",
		quickReplay + " --attach old.log --out URL/run",
		"report URL/run", "report URL/run --out URL/copy",
		quickReplay + " --out URL/second", "compare URL/run URL/second",
		quickSearch + " --steps 1 --out URL/run --force",
	} {
		r.must(strings.ReplaceAll(command, "URL", buckettest.URL))
		look("after " + command)
	}
	for _, key := range []string{"copy/attachments/old.log", "run/steps/01/run.json"} {
		if len(store.Objects()[key]) == 0 {
			t.Errorf("%s is missing", key)
		}
	}
}

func TestASearchThatFillsTheDiskCanBePutTogether(t *testing.T) {
	r := newOutputRig(t)
	r.check(os.Mkdir("empty", 0o700))
	for earlier, flags := range map[string]string{"search": " --force", "empty": ""} {
		r.reset(earlier)
		var full atomic.Bool
		r.at(4, func() { full.Store(true) }) // in the first step
		// The faults know no paths. TMPDIR is written to exactly when it holds a folder that is not yet whole.
		stop := fault.Inject(func(fault.Kind) error {
			spares, _ := os.ReadDir(os.TempDir())
			rescuing := slices.ContainsFunc(spares, func(spare os.DirEntry) bool {
				_, err := os.Stat(os.TempDir() + "/" + spare.Name() + "/report.md")
				return err != nil
			})
			if full.Load() && !rescuing {
				return syscall.ENOSPC
			}
			return nil
		})
		err := r.run(quickSearch + " --steps 1 --out out" + flags)
		stop()
		spares, _ := os.ReadDir(os.TempDir())
		if err == nil || len(spares) != 1 || strings.Contains(err.Error()+r.log.String(), ".new-") {
			t.Fatalf("over %s: %d folders are in TMPDIR after: %v\n%s", earlier, len(spares), err, &r.log)
		}
		r.must("report " + keptIn.FindStringSubmatch(err.Error())[1] + " --out out" + flags)
		r.mustRead("out")
	}
}

func TestAFolderThatCannotBeWrittenIsFoundBeforeAnyLoad(t *testing.T) {
	r := newOutputRig(t)
	for _, c := range []struct{ earlier, folder, command string }{
		{"search", "out/attachments", quickReplay + " --attach new.log"},
		{"run", "out/steps", quickSearch},
		{"run", "out/attachments", quickReplay},
		{"search", "out/steps/02", quickReplay},
	} {
		r.reset(c.earlier)
		if _, err := os.Stat(c.folder); err != nil {
			r.check(os.WriteFile(c.folder, nil, 0o600))
		} else if os.Geteuid() > 0 { // root can write anywhere
			r.check(os.Chmod(c.folder, 0o500))
		} else {
			continue
		}
		r.sent.Store(0)
		err := r.run(c.command + " --out out --force")
		if err == nil || !strings.Contains(err.Error(), "cannot write to "+c.folder+":") || r.sent.Load() > 0 {
			t.Errorf("%s: %d requests were sent, and the error is %v", c.folder, r.sent.Load(), err)
		}
		r.check(os.Chmod(c.folder, 0o700))
	}
}
