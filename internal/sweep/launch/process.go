package launch

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"time"
)

// Process is a program that was started, and all that it starts in turn.
type Process struct {
	Log Log

	cmd    *exec.Cmd
	mark   string // a variable that each of them inherits
	exited chan struct{}
	err    error
	stop   sync.Once
	reader *os.File
	read   chan struct{}
}

// Start runs a command. The caller stops it, whether or not it has exited.
func Start(c Command) (*Process, error) {
	variables, program := c.split()
	if len(program) == 0 {
		return nil, errors.New("the command names no program")
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	p := &Process{cmd: exec.Command(program[0], program[1:]...), mark: "TOKENTAPE_LAUNCHED=" + rand.Text(), reader: reader}
	p.exited, p.read = make(chan struct{}), make(chan struct{})
	// Python would hold back its last words, which say why it failed.
	p.cmd.Env = slices.Concat(os.Environ(), []string{"PYTHONUNBUFFERED=1"}, variables, []string{p.mark})
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = writer, writer, ownGroup()

	started := make(chan error)
	go func() {
		// Linux tells a child of its parent's death when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		if started <- err; err == nil {
			p.err = p.cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		_ = reader.Close()
		return nil, err
	}
	go func() {
		defer close(p.read)
		_, _ = reader.WriteTo(&p.Log) // it ends when the pipe is closed
	}()
	return p, nil
}

// Exited is closed when the program itself has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Err is how it ended, and nil if that was well. Call it after Exited.
func (p *Process) Err() error { return p.err }

const (
	// grace is for a server to give its GPU back.
	grace = 30 * time.Second
	// killTime is for the kernel to end what was killed.
	killTime = 10 * time.Second
	poll     = 20 * time.Millisecond
)

// Stop asks every process to end, and kills what is left after a time, or as soon as hurry is closed.
// It reports whether they have all gone.
func (p *Process) Stop(hurry <-chan struct{}) bool {
	p.stop.Do(func() {
		p.signal(false)
		if !p.await(grace, hurry, false) {
			p.await(killTime, nil, true)
		}
		p.Leave()
	})
	return !p.signalled(probe)
}

func (p *Process) await(limit time.Duration, hurry <-chan struct{}, killing bool) (gone bool) {
	for timeUp := time.After(limit); p.signalled(probe); {
		if killing {
			p.signal(true) // again, for those that were forked meanwhile
		}
		select {
		case <-timeUp:
			return false
		case <-hurry:
			return false
		case <-time.After(poll):
		}
	}
	return true
}

// Leave stops reading the output, and lets whatever the program started run on. It reports whether any of that still had the output open.
func (p *Process) Leave() (cutOff bool) {
	select {
	case <-p.read:
	case <-time.After(10 * poll):
		cutOff = true
	}
	_ = p.reader.Close()
	<-p.read
	return cutOff
}
