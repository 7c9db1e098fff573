//go:build unix && !linux

package launch

import "syscall"

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// signalled signals the program's group, and reports whether it has any process.
func (p *Process) signalled(signal syscall.Signal) bool {
	return syscall.Kill(-p.cmd.Process.Pid, signal) == nil
}
