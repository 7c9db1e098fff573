package transport

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// A connection that is newer than this, or was just used, is about to be.
	briefIdle = 250 * time.Millisecond
	roomPause = 20 * time.Millisecond

	noDescriptorLimit = 1 << 30
)

// Seats shares out the files that this process may open: so many connections for
// clients, each of which needs another to the upstream, and so many for the operator.
func Seats() (clients, operators int) {
	limit := descriptorLimit()
	const ownFiles = 24
	operators = 4 + limit/64
	return max(1, (limit-ownFiles-operators)/2), operators
}

// A Doorman is a listener that has a number of seats. When they are all taken, the
// connection that has been idle longest gives its seat to a new one.
type Doorman struct {
	net.Listener
	seats int
	full  func(waiting bool)

	closed    chan struct{}
	closeOnce sync.Once

	mu     sync.Mutex
	seated map[net.Conn]*list.Element // nil for one that is in use
	idle   list.List                  // of idler, the longest first
}

type idler struct {
	conn  net.Conn
	since time.Time
}

// NewDoorman becomes the server's ConnState. It calls full, which must not block,
// whenever a connection finds no seat, and says whether that one has to wait.
func NewDoorman(listener net.Listener, server *http.Server, seats int, full func(waiting bool)) *Doorman {
	d := &Doorman{Listener: listener, seats: seats, full: full, closed: make(chan struct{}), seated: map[net.Conn]*list.Element{}}
	server.ConnState = d.track
	return d
}

// Accept waits for a connection, and then for a seat.
func (d *Doorman) Accept() (net.Conn, error) {
	conn, err := d.Listener.Accept()
	// WebSockets and HTTP/2 take descriptors that the seats do not count.
	for err != nil && Shortage(err) == NoDescriptors && d.makeRoom() {
		conn, err = d.Listener.Accept()
	}
	for err == nil && d.isFull() {
		if !d.makeRoom() {
			_ = conn.Close()
			return nil, net.ErrClosed
		}
	}
	return conn, err
}

// Close ends a wait for a seat too.
func (d *Doorman) Close() error {
	d.closeOnce.Do(func() { close(d.closed) })
	return d.Listener.Close()
}

func (d *Doorman) isFull() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.seated) >= d.seats
}

// makeRoom frees a seat or pauses. It reports false once the listener is closed.
func (d *Doorman) makeRoom() bool {
	conn := d.unseatIdlest()
	d.full(conn == nil)
	if conn != nil {
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn() // its farewell could wait for the client
		}
		_ = conn.Close()
		return true
	}
	select {
	case <-d.closed:
		return false
	case <-time.After(roomPause):
		return true
	}
}

func (d *Doorman) unseatIdlest() net.Conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	first := d.idle.Front()
	if first == nil || time.Since(first.Value.(idler).since) < briefIdle {
		return nil
	}
	conn := d.idle.Remove(first).(idler).conn
	delete(d.seated, conn)
	return conn
}

func (d *Doorman) track(conn net.Conn, state http.ConnState) {
	d.mu.Lock()
	defer d.mu.Unlock()
	place, known := d.seated[conn]
	if !known && state != http.StateNew {
		return
	}
	if place != nil {
		d.idle.Remove(place)
	}
	switch state {
	case http.StateNew, http.StateIdle:
		d.seated[conn] = d.idle.PushBack(idler{conn, time.Now()})
	case http.StateActive:
		d.seated[conn] = nil
	default:
		delete(d.seated, conn)
	}
}
