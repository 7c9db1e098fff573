//go:build unix

package launch

import "syscall"

// probe is the signal that only asks whether a process is there.
const probe = syscall.Signal(0)

func (p *Process) signal(kill bool) {
	if kill {
		p.signalled(syscall.SIGKILL)
	} else {
		p.signalled(syscall.SIGTERM)
	}
}
