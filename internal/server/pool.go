package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/transport"
)

// spareLife is well short of the 5 s after which llama.cpp gives up on a connection that has sent nothing.
const spareLife = 2 * time.Second

// Pool is a transport that can open connections ahead of their requests, so that
// no handshake stands between a deadline and the server. The caller closes it.
type Pool struct {
	transport *http.Transport
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
	address   string // the target's; others, such as metrics pages, get no spares
	secure    bool

	open, busy  atomic.Int64 // connections to the target, with those being opened; requests on them
	multiplexed atomic.Bool  // under HTTP/2 one connection serves all

	ctx     context.Context
	cancel  context.CancelFunc
	dialers sync.WaitGroup
	opening atomic.Int64
	opened  chan struct{} // signals that opening has fallen to zero
	mu      sync.Mutex
	spares  []spare // the oldest first
}

type spare struct {
	net.Conn
	opened time.Time
}

// NewPool returns a pool for a target.
func NewPool(target *transport.Endpoint, roots *x509.CertPool) *Pool {
	p := &Pool{transport: transport.Quicken(transport.NewPoolTrusting(roots)), address: target.Address(), secure: target.Secure()}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.opened = make(chan struct{}, 1)
	p.dial = p.transport.DialContext
	p.transport.TLSClientConfig.NextProtos = []string{"h2", "http/1.1"}
	p.transport.DialContext, p.transport.DialTLSContext = p.connector(false), p.connector(true)
	return p
}

// RoundTrip sends a request. Its connection counts as busy until the body is closed.
func (p *Pool) RoundTrip(r *http.Request) (*http.Response, error) {
	if transport.Address(r.URL) != p.address {
		return p.transport.RoundTrip(r)
	}
	p.busy.Add(1)
	response, err := p.transport.RoundTrip(r)
	if err != nil {
		p.busy.Add(-1)
		return nil, err
	}
	p.multiplexed.Store(response.ProtoMajor > 1)
	response.Body = countedBody{response.Body, countdown(&p.busy)}
	return response, nil
}

// Expect opens what is lacking for n more requests to leave at once, up to a
// number of connections in all. It does not wait for them.
func (p *Pool) Expect(n, most int) {
	p.mu.Lock()
	p.dropStale()
	p.mu.Unlock()
	wanted := min(int(p.busy.Load())+n, most)
	if p.multiplexed.Load() {
		wanted = min(wanted, 1)
	}
	for range wanted - int(p.open.Load()) {
		p.open.Add(1)
		p.opening.Add(1)
		p.dialers.Go(func() {
			defer p.noteOpened()
			// If it fails, the request that needed it will say why.
			if conn, err := p.connect(p.ctx, p.address, p.secure, countdown(&p.open)); err == nil {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.spares = append(p.spares, spare{conn, time.Now()})
			}
		})
	}
}

func (p *Pool) noteOpened() {
	if p.opening.Add(-1) == 0 {
		select {
		case p.opened <- struct{}{}:
		default:
		}
	}
}

// Wait returns when the connections that Expect began are open or have failed,
// or the context ends.
func (p *Pool) Wait(ctx context.Context) {
	for p.opening.Load() > 0 && ctx.Err() == nil {
		select {
		case <-p.opened:
		case <-ctx.Done():
		}
	}
}

func (p *Pool) dropStale() {
	for len(p.spares) > 0 && time.Since(p.spares[0].opened) > spareLife {
		_ = p.spares[0].Close()
		p.spares = p.spares[1:]
	}
}

func (p *Pool) takeSpare() net.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dropStale(); len(p.spares) == 0 {
		return nil
	}
	conn := p.spares[0].Conn
	p.spares = p.spares[1:]
	return conn
}

func (p *Pool) connector(secure bool) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		if address != p.address || secure != p.secure {
			return p.connect(ctx, address, secure, func() {})
		}
		if conn := p.takeSpare(); conn != nil {
			return conn, nil
		}
		p.open.Add(1)
		return p.connect(ctx, address, secure, countdown(&p.open))
	}
}

// connect calls gone when the connection has failed or been closed.
func (p *Pool) connect(ctx context.Context, address string, secure bool, gone func()) (net.Conn, error) {
	plain, err := p.dial(ctx, "tcp", address)
	if err != nil {
		gone()
		return nil, err
	}
	counted := &countedConn{plain, gone}
	if !secure {
		return counted, nil
	}
	config := p.transport.TLSClientConfig.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address)
	ctx, cancel := context.WithTimeout(ctx, p.transport.TLSHandshakeTimeout)
	defer cancel()
	conn := tls.Client(counted, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = counted.Close()
		return nil, err
	}
	return conn, nil
}

// Close ends every connection that is not in use.
func (p *Pool) Close() {
	p.cancel()
	p.dialers.Wait()
	p.CloseIdle()
}

// CloseIdle gives back the descriptors of the connections that are not in use.
func (p *Pool) CloseIdle() {
	for conn := p.takeSpare(); conn != nil; conn = p.takeSpare() {
		_ = conn.Close()
	}
	p.transport.CloseIdleConnections()
}

func countdown(n *atomic.Int64) func() {
	var done atomic.Bool
	return func() {
		if !done.Swap(true) {
			n.Add(-1)
		}
	}
}

type countedConn struct {
	net.Conn
	gone func()
}

// ReadFrom keeps the connection's own way of sending a body.
func (c *countedConn) ReadFrom(r io.Reader) (int64, error) { return io.Copy(c.Conn, r) }

func (c *countedConn) Close() error {
	c.gone()
	return c.Conn.Close()
}

type countedBody struct {
	io.ReadCloser
	gone func()
}

func (b countedBody) Close() error {
	b.gone()
	return b.ReadCloser.Close()
}
