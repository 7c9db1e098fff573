//go:build linux

// Package mock is an OpenAI-compatible server that does as little as it can, and
// knows exactly what it did: the kernel stamps each arrival, so the server's own
// delays are in none of them, and a timerfd paces the replies.
package mock

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Model is the one that the server offers.
const Model = "mock"

// Script says how requests are answered.
type Script struct {
	First time.Duration // from a request's arrival to its first chunk
	Gap   time.Duration // between chunks
	// Chunks is the length of every reply. With zero, replies go on until Release.
	Chunks int
	// AsAsked makes each reply as long as its request's max_tokens instead.
	AsAsked bool
	// Answers holds the JSON deltas of replies, for requests that choose one by
	// its index in AnswerHeader.
	Answers [][]string
	// Numbered puts each request's place in Requests, counted from 1, in its
	// reply's prompt_tokens. Every load generator reports those beside its TTFT.
	Numbered bool
}

// AnswerHeader chooses one of Script.Answers.
const AnswerHeader = "x-answer"

// Request is what became of one. Times are nanoseconds since the Unix epoch.
type Request struct {
	Arrived    int64 // when the kernel received its last byte
	FirstChunk int64 // just before that was written
	MaxTokens  int
	Beside     int // replies under way when it was read
}

// Counts leave out the requests that tokentape marks as probes or warm-up.
type Counts struct {
	Arrived, Finished, Abandoned, Chunks int
	// Unstamped arrivals had no time from the kernel, and have the time of reading.
	Unstamped int
}

// Open is how many replies are under way.
func (c Counts) Open() int { return c.Arrived - c.Finished - c.Abandoned }

// Server is one goroutine around an epoll set.
type Server struct {
	Addr string

	script                Script
	listener, timer, poll int
	pollFile              *os.File
	done                  chan struct{}

	mu       sync.Mutex
	conns    map[int32]*conn
	due      dueHeap
	armed    int64
	released int // replies to the requests before this one end at their next chunk
	counts   Counts
	requests []Request
	fault    error
	in, out  []byte
	event    []byte
}

// Start listens on a free port of loopback.
func Start(script Script) (*Server, error) {
	s := &Server{script: script, done: make(chan struct{}), conns: map[int32]*conn{}, in: make([]byte, 1<<20)}
	var errs [3]error
	s.listener, errs[0] = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	s.timer, errs[1] = unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	s.poll, errs[2] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	err := errors.Join(errors.Join(errs[:]...),
		// Accepted sockets inherit both options.
		unix.SetsockoptInt(s.listener, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1),
		unix.SetsockoptInt(s.listener, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.Bind(s.listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}),
		unix.Listen(s.listener, 1<<16),
		s.watch(s.listener), s.watch(s.timer), unix.SetNonblock(s.poll, true))
	name, nameErr := unix.Getsockname(s.listener)
	if err = errors.Join(err, nameErr); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the mock: %w", err), unix.Close(s.listener), unix.Close(s.timer), unix.Close(s.poll))
	}
	s.Addr = fmt.Sprintf("127.0.0.1:%d", name.(*unix.SockaddrInet4).Port)
	// Go's poller waits for the set, so that the server shares a thread with its caller.
	s.pollFile = os.NewFile(uintptr(s.poll), "epoll")
	go s.serve()
	return s, nil
}

// URL is the server's base.
func (s *Server) URL() string { return "http://" + s.Addr }

// Close drops every connection.
func (s *Server) Close() {
	s.pollFile.Close()
	<-s.done
}

// Counts are those so far.
func (s *Server) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

// Requests are those so far, in the order in which they were read.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Release ends the endless replies that are open, each at its next chunk.
func (s *Server) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = len(s.requests)
}

// Err is the first thing that the server could not do.
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fault
}

func (s *Server) fail(err error) {
	if s.fault == nil && err != nil {
		s.fault = fmt.Errorf("the mock: %w", err)
	}
}
