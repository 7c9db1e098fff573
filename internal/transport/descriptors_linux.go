package transport

import (
	"sync"

	"golang.org/x/sys/unix"
)

// reserveDescriptors grows the process's table of open files once. Each time that
// Linux doubles it, whichever thread is opening a socket stands still for milliseconds.
var reserveDescriptors = sync.OnceFunc(func() {
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, min(descriptorLimit(), 1<<15)-1); err == nil {
		_ = unix.Close(fd)
	}
})
