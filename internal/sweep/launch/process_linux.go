package launch

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ownGroup also ends the server if tokentape is killed outright.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}

// signalled signals the program's group, and any process that has left it and still has the mark.
// It reports whether one of them is alive. A zombie is not, and in a container nothing may reap it.
func (p *Process) signalled(signal syscall.Signal) (alive bool) {
	entries, _ := os.ReadDir("/proc")
	group := strconv.Itoa(p.cmd.Process.Pid)
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// After the name come the state, the parent and the group.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 3 || fields[0] == "Z" && threads(entry.Name()) < 2 {
			continue
		}
		if fields[2] == group || p.hasMark(entry.Name()) {
			_ = syscall.Kill(pid, signal) // it may just have ended
			alive = true
		}
	}
	return alive
}

// threads counts a process's. The first can have ended while others still hold its port.
func threads(pid string) int {
	tasks, _ := os.ReadDir("/proc/" + pid + "/task")
	return len(tasks)
}

func (p *Process) hasMark(pid string) bool {
	environment, _ := os.ReadFile("/proc/" + pid + "/environ")
	return slices.Contains(strings.Split(string(environment), "\x00"), p.mark)
}
