package transport

import (
	"context"
	"net"
	"net/http"
)

// Quicken makes a pool's connections cheaper for each small read and write, where
// the system allows. A program that uses such connections must call
// AllowPreemption before any long computation.
func Quicken(pool *http.Transport) *http.Transport {
	pool.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := dial(ctx, network, address)
		if whole, ok := c.(wholeConn); ok {
			c = wholeConn{quicken(whole.Conn)}
		}
		return c, err
	}
	return pool
}

// QuickListener accepts connections like those of Quicken.
type QuickListener struct{ net.Listener }

// Accept waits for the next connection.
func (l QuickListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return quicken(c), err
}
