//go:build linux

package process

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// AnyCore lets a program use every core that this process was given.
const AnyCore = -1

var allowed, allowedErr = func() (set unix.CPUSet, err error) {
	err = unix.SchedGetaffinity(0, &set)
	return set, err
}()

// ShareCores moves this process to the last core that it may use, and returns
// the first, for the programs under test.
func ShareCores() (core int, err error) {
	if allowedErr != nil {
		return 0, allowedErr
	}
	var cores []int
	for i := 0; len(cores) < allowed.Count(); i++ {
		if allowed.IsSet(i) {
			cores = append(cores, i)
		}
	}
	if len(cores) < 2 {
		return 0, errors.New("the benchmark needs two cores")
	}
	runtime.GOMAXPROCS(1)
	for range 2 { // a thread may begin during the first pass
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return 0, err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if err := pin(id, cores[len(cores)-1]); err != nil {
				return 0, err
			}
		}
	}
	return cores[0], nil
}

// ReserveFiles grows this process's table of open files now. Each time that it
// doubles under load, the kernel stalls a process with threads for milliseconds.
func ReserveFiles() error {
	const files = 16000 // two ends of 5,000 streams, and room to spare
	last, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD_CLOEXEC, files)
	if err != nil {
		return fmt.Errorf("the benchmark needs %d open files; raise ulimit -Hn: %w", files, err)
	}
	return unix.Close(last)
}

func pin(thread, core int) error {
	set := allowed
	if core != AnyCore {
		set.Zero()
		set.Set(core)
	}
	return unix.SchedSetaffinity(thread, &set)
}
