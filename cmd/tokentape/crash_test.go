//go:build unix

package main

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace/source"
)

var killTrials = flag.Int("kill-trials", 0, "kill this many captures, with no second tries; by default 3")

// complete sends a request that is recorded under the given class, and reports
// whether the whole reply came.
func complete(client *http.Client, url, class, prompt string) bool {
	r, _ := http.NewRequest(http.MethodPost, url+"/v1/completions", strings.NewReader(`{"model":"m","stream":true,"prompt":"`+prompt+`"}`))
	r.Header.Set("X-Class", class)
	resp, err := client.Do(r)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	return err == nil && string(reply) == capturedStream
}

// classesIn reads a folder as the commands do.
func classesIn(t *testing.T, dir string) (classes map[string]bool, warnings []string) {
	t.Helper()
	trace, err := source.Open(t.Context(), []string{dir}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer trace.Close()
	classes = map[string]bool{}
	for i := range trace.Len() {
		record, err := trace.At(i)
		if err != nil {
			t.Fatal(err)
		}
		classes[record.Class] = true
	}
	return classes, trace.Warnings()
}

func filesLike(dir, pattern string) int {
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	return len(paths)
}

func TestKilledCaptureKeepsWhatFinishedASecondEarlier(t *testing.T) {
	for seed := range cmp.Or(*killTrials, 3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			// Beside other tests, a process can go without a core for a whole second.
			lost := killTrial(t, seed)
			for try := 0; lost > time.Second && *killTrials == 0 && try < 3; try++ {
				lost = killTrial(t, seed)
			}
			if lost > time.Second {
				t.Errorf("a request that finished %v before the kill is lost", lost)
			}
		})
	}
}

// killTrial returns how long before the kill the oldest lost request had finished.
func killTrial(t *testing.T, seed int) time.Duration {
	rng := rand.New(rand.NewPCG(uint64(seed), 0))
	dir := t.TempDir()
	out := filepath.Join(dir, "traces")
	args := append([]string{
		"--upstream", captureUpstream(t, nil), "--class-header", "X-Class",
		"--rotate-every", fmt.Sprintf("%dms", 300+rng.IntN(1200)), "--rotate-size", fmt.Sprintf("%dKiB", 8+rng.IntN(100)),
	}, [][]string{nil, {"--compress", "none"}, {"--format", "parquet"}}[seed%3]...)
	p := startCapture(t, dir, nil, args...)

	client := &http.Client{Transport: new(http.Transport), Timeout: time.Minute}
	defer client.CloseIdleConnections()
	var finished []time.Time
	var sender sync.WaitGroup
	sender.Go(func() {
		for n := 0; complete(client, p.url, fmt.Sprint("n", n), strings.Repeat(fmt.Sprint(n, " word "), 1+n%200)); n++ {
			finished = append(finished, time.Now())
			time.Sleep(10 * time.Millisecond)
		}
	})
	// A trial that is to count needs something to lose.
	for deadline := time.Now().Add(30 * time.Second); filesLike(out, "2*") == 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(time.Second + time.Duration(rng.Int64N(int64(1500*time.Millisecond))))
	killed := time.Now()
	p.stop(syscall.SIGKILL)
	sender.Wait()

	kept, _ := classesIn(t, out)
	due, oldestLost := 0, time.Duration(0)
	for n, at := range finished {
		if killed.Sub(at) > time.Second {
			due++
		}
		if !kept[fmt.Sprint("n", n)] {
			oldestLost = max(oldestLost, killed.Sub(at))
		}
	}
	t.Logf("finished=%d due=%d kept=%d oldest_lost_ms=%d open=%d partial=%d", len(finished), due, len(kept), oldestLost.Milliseconds(), filesLike(out, "*.open.*"), filesLike(out, "*.partial"))
	if due == 0 {
		t.Error("no request finished early enough to count")
	}

	if log, code := startCapture(t, dir, nil, args...).stop(syscall.SIGTERM); code != 0 {
		t.Fatalf("the next start: exit code %d, log:\n%s", code, log)
	}
	sealed, warnings := classesIn(t, out)
	rows, cut := captured(t, filepath.Join(out, "*.parquet"))
	if left := filesLike(out, "*.open.*") + filesLike(out, "*.partial"); left > 0 || cut || len(warnings) > 0 || len(sealed) != len(kept) || len(rows) != len(kept) {
		t.Errorf("after the next start: %d of %d records, %d in Parquet, %d unfinished files, warnings %q", len(sealed), len(kept), len(rows), left, warnings)
	}
	return oldestLost
}

// smallDisk returns a folder on a file system of 1 MiB. The mount is in a
// namespace of its own, so it ends with the test whatever happens.
func smallDisk(t *testing.T) string {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux, to mount a small file system")
	}
	dir := t.TempDir()
	holder := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=1m tmpfs "$0" && echo && exec cat`, dir)
	stdin, _ := holder.StdinPipe()
	stdout, _ := holder.StdoutPipe()
	if err := holder.Start(); err != nil {
		t.Skipf("cannot mount a small file system: %v", err)
	}
	t.Cleanup(func() { stdin.Close(); _ = holder.Wait() })
	if _, err := stdout.Read(make([]byte, 1)); err != nil {
		t.Skip("mounting a small file system needs privileges")
	}
	inside := fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)
	if _, err := os.Stat(inside); err != nil {
		t.Skipf("cannot reach the small file system: %v", err)
	}
	return inside
}

func TestFullDiskFailsNoRequestAndEveryOneIsAccountedFor(t *testing.T) {
	t.Parallel()
	const requests = 500
	out := smallDisk(t)
	p := startCapture(t, t.TempDir(), nil, "--upstream", captureUpstream(t, nil), "--out", out, "--format", "jsonl", "--compress", "none", "--mode", "raw")
	client := &http.Client{Transport: new(http.Transport), Timeout: time.Minute}
	defer client.CloseIdleConnections()
	for n := range requests {
		if !complete(client, p.url, "", strings.Repeat("word ", 1000)) {
			t.Fatalf("request %d was not answered", n)
		}
		if n == 50 {
			for deadline := time.Now().Add(30 * time.Second); filesLike(out, "2*") == 0 && time.Now().Before(deadline); {
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(100 * time.Millisecond)
			if err := os.WriteFile(filepath.Join(out, "filler"), bytes.Repeat([]byte{1}, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("filling the disk: %v", err)
			}
		}
	}
	log, _ := p.stop(syscall.SIGTERM)
	records, cut := captured(t, filepath.Join(out, "*.jsonl"))
	written, dropped := 0, 0
	for _, r := range records {
		if r.Gap == nil {
			written++
		}
		dropped += cmp.Or(r.Gap, new(format.Gap)).Count
	}
	summary := fmt.Sprintf("served=%d written=%d dropped=%d", requests, written, dropped)
	t.Log(summary)
	if cut || written+dropped != requests || dropped < requests-51 || !strings.Contains(log, summary) || !strings.Contains(log, "no space left") {
		t.Errorf("the trace has %s, cut short: %v; log:\n%s", summary, cut, log)
	}
}
