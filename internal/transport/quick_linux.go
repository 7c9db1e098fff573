//go:build amd64 || arm64

package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// Go tells its scheduler of every system call, in case it blocks. That wakes the
// runtime's monitor thread, which then polls every 20 µs. Calls on Go's sockets
// never block, so a quickConn does not tell; BenchmarkSocketCalls measures what that
// saves. It still waits in Go's poller, and so deadlines and Close work as always.
type quickConn struct {
	*net.TCPConn
	raw              syscall.RawConn
	reading, writing transfer
}

// AllowPreemption wakes the monitor thread, without which a goroutine that keeps
// its core busy is never made to share it.
func AllowPreemption() { _, _, _ = syscall.Syscall(syscall.SYS_GETPID, 0, 0, 0) }

// A transfer that never has to wait is such a computation, after this many bytes.
const preemptAfter = 1 << 20

func quicken(c net.Conn) net.Conn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return c
	}
	q := &quickConn{TCPConn: tcp, raw: raw}
	q.reading.try, q.writing.try = q.reading.receive, q.writing.send
	return q
}

// A transfer is a read or a write under way. It is kept with its connection, so
// that none allocates.
type transfer struct {
	mu    sync.Mutex
	try   func(fd uintptr) (over bool)
	bytes []byte
	done  int
	errno syscall.Errno

	sincePreemption int // bytes
}

// call makes one system call on the bytes that are left.
func (t *transfer) call(number, fd, flags uintptr) {
	rest := t.bytes[t.done:]
	for {
		n, _, errno := syscall.RawSyscall6(number, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)), flags, 0, 0) //nolint:gosec // as package syscall does
		if errno == syscall.EINTR {
			continue
		}
		t.errno = errno
		if errno == 0 {
			t.done += int(n)
		}
		return
	}
}

func (t *transfer) receive(fd uintptr) bool {
	t.call(syscall.SYS_RECVFROM, fd, 0)
	return t.errno != syscall.EAGAIN
}

func (t *transfer) send(fd uintptr) bool {
	t.errno = 0
	for t.errno == 0 && t.done < len(t.bytes) {
		t.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL)
	}
	return t.errno != syscall.EAGAIN
}

// end forgets the caller's bytes, and gives an error the form that package net's have.
func (c *quickConn) end(op string, t *transfer, err error) (int, error) {
	t.bytes = nil
	t.sincePreemption += t.done
	if t.sincePreemption > preemptAfter {
		t.sincePreemption = 0
		AllowPreemption()
	}
	switch {
	case err != nil:
		if waiting, ok := errors.AsType[*net.OpError](err); ok {
			waiting.Op = op
		}
	case t.errno != 0:
		err = &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return t.done, err
}

func (c *quickConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return c.TCPConn.Read(p)
	}
	r := &c.reading
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bytes, r.done = p, 0
	n, err := c.end("read", r, c.raw.Read(r.try))
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *quickConn) Write(p []byte) (int, error) {
	w := &c.writing
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bytes, w.done = p, 0
	return c.end("write", w, c.raw.Write(w.try))
}
