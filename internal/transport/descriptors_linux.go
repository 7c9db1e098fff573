package transport

import (
	"sync"

	"golang.org/x/sys/unix"
)

// reserveDescriptors grows the process's table of open files once. Each time that
// Linux doubles it, whichever thread is opening a socket stands still for milliseconds.
var reserveDescriptors = sync.OnceFunc(func() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, int(min(limit.Cur, 1<<15))-1); err == nil {
		_ = unix.Close(fd)
	}
})
