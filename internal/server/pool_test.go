package server

import (
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tokentape/tokentape/internal/transport"
)

// pooled is a pool whose server counts its connections, and answers only when a number of requests are open.
type pooled struct {
	*Pool
	url         string
	connections atomic.Int64
}

func newPooled(t *testing.T, protocol string, together int) *pooled {
	var p pooled
	var arrived atomic.Int64
	all := make(chan struct{})
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == int64(together) {
			close(all)
		}
		<-all
		_, _ = io.WriteString(w, r.Proto)
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			p.connections.Add(1)
		}
	}
	roots := x509.NewCertPool()
	if s.EnableHTTP2 = protocol == "h2"; protocol == "http" {
		s.Start()
	} else {
		s.StartTLS()
		roots.AddCert(s.Certificate())
	}
	t.Cleanup(s.Close)
	endpoint, _ := transport.ParseEndpoint(s.URL)
	p.Pool, p.url = NewPool(endpoint, roots), s.URL
	t.Cleanup(p.Close)
	return &p
}

func (p *pooled) get(t *testing.T) (proto string) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, p.url, nil)
	response, err := p.RoundTrip(request)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func TestRequestsLeaveOnTheConnectionsOpenedForThem(t *testing.T) {
	for _, protocol := range []string{"http", "https"} {
		p := newPooled(t, protocol, 8)
		p.Expect(8, 100)
		p.Expect(8, 100) // the same requests, announced again
		if p.Wait(t.Context()); len(p.spares) != 8 {
			t.Fatalf("%s: %d connections are ready, want 8", protocol, len(p.spares))
		}
		var requests sync.WaitGroup
		for range 8 {
			requests.Go(func() { p.get(t) })
		}
		requests.Wait()
		p.Expect(8, 100)
		if p.Wait(t.Context()); p.connections.Load() != 8 || len(p.spares) != 0 {
			t.Errorf("%s: the server saw %d connections, and %d are unused; want 8 and 0", protocol, p.connections.Load(), len(p.spares))
		}
	}
}

func TestNoMoreConnectionsAreOpenedThanTheCap(t *testing.T) {
	p := newPooled(t, "http", 1)
	p.Expect(1000, 3)
	if p.Wait(t.Context()); len(p.spares) != 3 {
		t.Errorf("%d connections are ready, want 3", len(p.spares))
	}
}

func TestHTTP2NeedsNoSpares(t *testing.T) {
	p := newPooled(t, "h2", 1)
	proto := p.get(t)
	p.Expect(50, 100)
	if p.Wait(t.Context()); proto != "HTTP/2.0" || p.connections.Load() != 1 {
		t.Errorf("spoke %s over %d connections", proto, p.connections.Load())
	}
}

func TestASpareThatWaitedTooLongIsNotUsed(t *testing.T) {
	p := newPooled(t, "http", 1)
	p.Expect(1, 1)
	p.Wait(t.Context())
	p.spares[0].opened = p.spares[0].opened.Add(-2 * spareLife)
	if p.get(t); p.connections.Load() != 2 || p.open.Load() != 1 {
		t.Errorf("the server saw %d connections, and %d are open; want 2 and 1", p.connections.Load(), p.open.Load())
	}
}
