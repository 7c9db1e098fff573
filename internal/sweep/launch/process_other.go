//go:build !unix

package launch

import "syscall"

const probe = syscall.Signal(0)

func ownGroup() *syscall.SysProcAttr { return nil }

// signal reaches only the program itself.
func (p *Process) signal(bool) { _ = p.cmd.Process.Kill() }

func (p *Process) signalled(syscall.Signal) bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}
