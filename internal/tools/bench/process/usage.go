//go:build linux

package process

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// family lists the live members of the program's process group, and their descendants.
func (p *Process) family() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if group, err := unix.Getpgid(pid); err == nil && group == p.cmd.Process.Pid {
			pids = append(pids, pid)
		} else if parent := status(pid, "PPid"); parent > 0 {
			children[parent] = append(children[parent], pid)
		}
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

// status reads a number of /proc/PID/status. It is zero if the process has gone.
func status(pid int, name string) (n int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if _, after, found := bytes.Cut(text, []byte("\n"+name+":")); found {
		_, _ = fmt.Sscan(string(after), &n)
	}
	return n
}

// Meter reads what a fixed set of processes use, cheaply enough to do so during a measure.
type Meter []int

// Meter covers the program and the children that it has now.
func (p *Process) Meter() Meter { return slices.Clip(p.family()) }

// Self covers this process.
func Self() Meter { return Meter{os.Getpid()} }

// CPU is the time so far, user and system, by the scheduler's own clock.
func (m Meter) CPU() (total time.Duration) {
	for _, pid := range m {
		var t unix.Timespec
		if unix.ClockGettime(int32(^pid<<3|2), &t) == nil { // as clock_getcpuclockid(3) makes it
			total += time.Duration(t.Nano())
		}
	}
	return total
}

// ResidentKiB is the memory in use now.
func (m Meter) ResidentKiB() (total int) {
	for _, pid := range m {
		total += status(pid, "VmRSS")
	}
	return total
}

// Settle waits, for two seconds at most, until the processes are idle.
func (m Meter) Settle() {
	const step = 10 * time.Millisecond
	for range 200 {
		before := m.CPU()
		if time.Sleep(step); m.CPU()-before < step/20 {
			return
		}
	}
}

// MachineBusy watches for a moment, and reports whether a third of a core is in use.
func MachineBusy() bool {
	const ticks = 30 // of 10 ms, which is the unit of /proc/stat
	spent := func() int {
		var user, nice, system int
		text, _ := os.ReadFile("/proc/stat")
		_, _ = fmt.Sscanf(string(text), "cpu %d %d %d", &user, &nice, &system)
		return user + nice + system
	}
	before := spent()
	time.Sleep(ticks * 10 * time.Millisecond)
	return spent()-before > ticks/3
}

// WaitForPeak is Wait that also returns the most memory that the program had resident.
func (p *Process) WaitForPeak(ctx context.Context, limit time.Duration) (kib int, err error) {
	err = p.Await(ctx, "end", limit, func() bool {
		kib = max(kib, p.PeakKiB())
		return p.Exited()
	})
	if err != nil {
		return 0, err
	}
	// The kernel's figure also covers the last moments, but it starts from the parent's peak.
	if whole := int(p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss); whole > status(os.Getpid(), "VmHWM") {
		kib = whole
	}
	return kib, p.Wait(ctx, limit)
}

// SpentCPU is all the time that a program took, user and system. It must have ended.
func (p *Process) SpentCPU() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// PeakKiB is the most memory that a running program has had resident.
func (p *Process) PeakKiB() int { return status(p.cmd.Process.Pid, "VmHWM") }

// NamelessBytes is the size of the files that a running program has open and has unlinked.
func (p *Process) NamelessBytes() (total int64) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.cmd.Process.Pid))
	for _, path := range paths {
		var info unix.Stat_t
		if unix.Stat(path, &info) == nil && info.Nlink == 0 {
			total += info.Size
		}
	}
	return total
}
