//go:build linux

package mock

import (
	"container/heap"
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// conn is a connection, and the reply under way on it.
type conn struct {
	fd      int
	closed  bool
	partial []byte // the start of a request
	unsent  []byte // what the socket had no room for
	reply
}

type dueHeap []*conn

func (h dueHeap) Len() int           { return len(h) }
func (h dueHeap) Less(i, j int) bool { return h[i].next < h[j].next }
func (h dueHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *dueHeap) Push(c any)        { *h = append(*h, c.(*conn)) }
func (h *dueHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// now is on the clock of the kernel's stamps.
func now() int64 { return time.Now().UnixNano() }

func (s *Server) watch(fd int) error {
	return unix.EpollCtl(s.poll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

func (s *Server) serve() {
	defer close(s.done)
	events := make([]unix.EpollEvent, 256)
	ready := 0
	wait := func(uintptr) bool {
		ready, _ = unix.EpollWait(s.poll, events, 0)
		return ready != 0
	}
	raw, err := s.pollFile.SyscallConn()
	for err == nil && raw.Read(wait) == nil {
		err = raw.Control(func(uintptr) { s.step(events[:max(ready, 0)]) }) // keeps the set open meanwhile
	}
	for fd := range s.conns {
		unix.Close(int(fd))
	}
	unix.Close(s.listener)
	unix.Close(s.timer)
}

func (s *Server) step(events []unix.EpollEvent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range events {
		switch c := s.conns[e.Fd]; {
		case int(e.Fd) == s.listener:
			s.accept()
		case int(e.Fd) == s.timer:
			s.armed = -1 // setting it again also clears it
		case c == nil:
		case e.Events == unix.EPOLLOUT:
			s.flush(c)
		default:
			s.receive(c)
		}
	}
	for t := now(); len(s.due) > 0 && s.due[0].next <= t; {
		if c := s.due[0]; !c.closed && s.sendChunk(c, s.out[:0]) {
			heap.Fix(&s.due, 0)
		} else {
			heap.Pop(&s.due)
		}
	}
	var next int64
	if len(s.due) > 0 {
		next = s.due[0].next
	}
	if next != s.armed {
		s.armed = next
		s.fail(unix.TimerfdSettime(s.timer, unix.TFD_TIMER_ABSTIME, &unix.ItimerSpec{Value: unix.NsecToTimespec(next)}, nil))
	}
}

func (s *Server) accept() {
	fd, _, err := unix.Accept4(s.listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if err == nil {
		s.conns[int32(fd)], err = &conn{fd: fd}, s.watch(fd)
	}
	if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.ECONNABORTED) {
		s.fail(err)
	}
}

func (s *Server) drop(c *conn) {
	if c.open && !c.probe {
		s.counts.Abandoned++
	}
	c.closed, c.open = true, false
	delete(s.conns, int32(c.fd))
	unix.Close(c.fd)
}

// readStamped also returns when the last byte read reached the socket, or zero.
func readStamped(fd int, into []byte) (n int, at int64, errno unix.Errno) {
	var control struct {
		unix.Cmsghdr
		at unix.Timespec
	}
	vector := unix.Iovec{Base: &into[0]}
	vector.SetLen(len(into))
	message := unix.Msghdr{Iov: &vector, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&control))}
	message.SetControllen(int(unsafe.Sizeof(control)))
	read, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), 0)
	return int(read), control.at.Nano(), errno
}

func (s *Server) receive(c *conn) {
	n, at, errno := readStamped(c.fd, s.in)
	if errno == unix.EAGAIN {
		return
	}
	if errno != 0 || n == 0 {
		s.drop(c)
		return
	}
	data := s.in[:n]
	if len(c.partial) > 0 {
		c.partial = append(c.partial, data...)
		data = c.partial
	}
	r, whole, err := parse(data)
	if err == nil && c.open {
		err = errors.New("a request came before the last reply had ended")
	}
	switch {
	case err != nil:
		s.fail(err)
		s.drop(c)
	case whole:
		c.partial = c.partial[:0]
		s.answer(c, r, at)
	case len(c.partial) == 0:
		c.partial = append(c.partial, data...)
	}
}

func (s *Server) write(c *conn, data []byte) {
	s.out = data[:0]
	if len(c.unsent) > 0 {
		c.unsent = append(c.unsent, data...)
		return
	}
	if n := s.send(c, data); n < len(data) && !c.closed {
		c.unsent = append(c.unsent, data[n:]...)
		s.listenFor(c, unix.EPOLLIN|unix.EPOLLOUT)
	}
}

func (s *Server) flush(c *conn) {
	if c.unsent = c.unsent[s.send(c, c.unsent):]; len(c.unsent) == 0 {
		s.listenFor(c, unix.EPOLLIN)
	}
}

func (s *Server) send(c *conn, data []byte) int {
	n, err := unix.SendmsgN(c.fd, data, nil, nil, unix.MSG_NOSIGNAL)
	if err != nil && !errors.Is(err, unix.EAGAIN) {
		s.drop(c)
	}
	return max(n, 0)
}

func (s *Server) listenFor(c *conn, events uint32) {
	s.fail(unix.EpollCtl(s.poll, unix.EPOLL_CTL_MOD, c.fd, &unix.EpollEvent{Events: events, Fd: int32(c.fd)}))
}
