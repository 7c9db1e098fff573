//go:build linux

package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func start(t *testing.T, script string) (p *Process, core int) {
	t.Helper()
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	for !allowed.IsSet(core) {
		core++
	}
	p, err := Start("shell", exec.Command("sh", "-c", script), core, filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p, core
}

func TestChildrenArePinnedMeteredAndKilled(t *testing.T) {
	p, core := start(t, "sleep 100 & sleep 100 & wait")
	if err := p.Await(t.Context(), "start its children", time.Minute, func() bool { return len(p.Meter()) == 3 }); err != nil {
		t.Fatal(err)
	}
	family := p.Meter()
	for _, pid := range family {
		var cores unix.CPUSet
		if err := unix.SchedGetaffinity(pid, &cores); err != nil || cores.Count() != 1 || !cores.IsSet(core) {
			t.Errorf("process %d may use %d cores, %v", pid, cores.Count(), err)
		}
	}
	if family.CPU() <= 0 || family.ResidentKiB() <= 0 {
		t.Errorf("%s of CPU, %d KiB", family.CPU(), family.ResidentKiB())
	}
	if err := p.Await(t.Context(), "do it", 0, func() bool { return false }); !errors.Is(err, ErrLate) {
		t.Errorf("with no time left: %v", err)
	}

	p.Kill()
	for _, pid := range family {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
			if text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); err != nil || strings.Contains(string(text), "zombie") {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("process %d lives on", pid)
			}
		}
	}
}

func TestAFailureQuotesTheLog(t *testing.T) {
	p, _ := start(t, "echo no such flag >&2; exit 3")
	_, err := p.WaitForPeak(t.Context(), time.Minute)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 || !strings.Contains(err.Error(), "no such flag") {
		t.Errorf("got %v", err)
	}
}
