//go:build linux

// Package process runs a program on one core, and accounts for it together with its children.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a program that was started, in a process group of its own.
type Process struct {
	Started time.Time

	name string
	log  string
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start runs cmd on a core, with its standard error, and its output unless that is set, in the file log.
func Start(name string, cmd *exec.Cmd, core int, log string) (*Process, error) {
	file, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if cmd.Stderr = file; cmd.Stdout == nil {
		cmd.Stdout = file
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	// A child has the affinity of the thread that forks it, from its first instruction.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var own unix.CPUSet
	if err := unix.SchedGetaffinity(0, &own); err != nil {
		return nil, err
	}
	if err := pin(0, core); err != nil {
		return nil, err
	}
	p := &Process{Started: time.Now(), name: name, log: log, cmd: cmd, done: make(chan struct{})}
	err = cmd.Start()
	unpinErr := unix.SchedSetaffinity(0, &own)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	if unpinErr != nil {
		p.Kill()
		return nil, unpinErr
	}
	return p, nil
}

// Exited reports whether the program has.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the program to exit, for at most a time.
func (p *Process) Wait(ctx context.Context, limit time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(limit):
		return p.Errorf("did not end within %s", limit)
	case <-p.done:
		if p.err != nil {
			return p.Errorf("failed (%w)", p.err)
		}
		return nil
	}
}

// Await polls until a condition holds. It fails if the program exits first.
func (p *Process) Await(ctx context.Context, what string, limit time.Duration, holds func() bool) error {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(10 * time.Millisecond) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.done:
			if holds() {
				return nil
			}
			return p.Errorf("exited before it could %s", what)
		default:
			if time.Now().After(deadline) {
				return p.Errorf("did not %s %w, %s", what, ErrLate, limit)
			}
		}
	}
	return nil
}

// ErrLate means that Await's time ran out.
var ErrLate = errors.New("in time")

// Stop asks the program to finish its work and exit.
func (p *Process) Stop(ctx context.Context) error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return p.Errorf("had exited (%v)", err)
	}
	return p.Wait(ctx, time.Minute)
}

// Kill ends the program and all that it started. It may have exited already.
func (p *Process) Kill() {
	family := p.family()
	litter := sharedMemoryOf(family)
	for _, pid := range family {
		_ = unix.Kill(pid, unix.SIGKILL) // it may have exited since it was listed
	}
	<-p.done
	for _, path := range litter {
		_ = os.Remove(path) // likewise
	}
}

// sharedMemoryOf lists the files that Python and OpenMP made for some processes, and would remove at a proper exit.
func sharedMemoryOf(pids []int) (paths []string) {
	var mapped []byte
	for _, pid := range pids {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		mapped = append(mapped, maps...)
	}
	for _, pattern := range []string{"/dev/shm/sem.mp-*", "/dev/shm/__KMP_REGISTERED_LIB_*"} {
		found, _ := filepath.Glob(pattern)
		for _, path := range found {
			// By inode, since a semaphore is mapped under a temporary name.
			var file unix.Stat_t
			if unix.Stat(path, &file) == nil && regexp.MustCompile(fmt.Sprintf(` %d +/dev/shm/`, file.Ino)).Match(mapped) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// Errorf makes an error that ends with the last lines of the program's log.
func (p *Process) Errorf(format string, args ...any) error {
	log, _ := os.ReadFile(p.log)
	log = bytes.TrimSpace(log[max(0, len(log)-1000):])
	return fmt.Errorf("%s %w\n%s ends: %s", p.name, fmt.Errorf(format, args...), filepath.Base(p.log), log)
}
