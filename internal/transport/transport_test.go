package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEndpointAcceptsURLsAsPeopleWriteThem(t *testing.T) {
	for raw, want := range map[string]string{
		"http://h:8000":                     "http://h:8000",
		" h:8000/v1/\r\n":                   "http://h:8000",
		"HTTPS://h/team/v1":                 "https://h/team",
		"http://[::1]:80/v1/completions":    "http://[::1]:80",
		"http://h/v1/chat/completions#x":    "http://h",
		"http://u:hunter2@h/v1?key=hunter2": "http://h",
	} {
		if e, err := ParseEndpoint(raw); err != nil || e.String() != want {
			t.Errorf("%q: got %v, %v; want %s", raw, e, err, want)
		}
	}
	for _, raw := range []string{"", "ftp://u:hunter2@h", "http://", ":8000", "http://u:hunter2/x@h", "http://h:99999", "http://h:0"} {
		if _, err := ParseEndpoint(raw); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", raw, err)
		}
	}
}

func TestAimKeepsThePathAndQueryAsSent(t *testing.T) {
	for _, c := range []struct{ base, target, want string }{
		{"http://h/v1", "/v1/models", "http://h/v1/models"},
		{"http://h", "/v1/models?", "http://h/v1/models?"},
		{"http://h", "//other/x?a=b;c", "http://h//other/x?a=b;c"},
		{"http://h/a%20b/v1", "/c%2Fd", "http://h/a%20b/c%2Fd"},
		{"http://h/a%2Fb/v1", "/c", "http://h/a%2Fb/c"},
		{"http://h?k=1", "/x", "http://h/x?k=1"},
		{"http://h?k=1", "/x?y=2", "http://h/x?k=1&y=2"},
	} {
		e, _ := ParseEndpoint(c.base)
		r := httptest.NewRequest(http.MethodGet, c.target, nil)
		if e.Aim(r); r.URL.String() != c.want || r.Host != "h" {
			t.Errorf("%s + %s = %s on %s, want %s", c.base, c.target, r.URL, r.Host, c.want)
		}
	}
}

func TestURLPasswordNeverReplacesTheClientsKey(t *testing.T) {
	e, _ := ParseEndpoint("http://u:p@h")
	for sent, want := range map[string]string{"": "Basic dTpw", "Bearer k": "Bearer k"} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Authorization", sent)
		if e.Aim(r); r.Header.Get("Authorization") != want || r.URL.User != nil {
			t.Errorf("sent %q, got %q at %s", sent, r.Header.Get("Authorization"), r.URL)
		}
	}
}

func get(pool *http.Transport, url string) (string, error) {
	resp, err := (&http.Client{Transport: pool, Timeout: time.Minute}).Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// pipes is a listener whose connections are in memory, so that time can be faked.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestPoolLetsGoOfAConnectionBeforeVLLMWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, dials := make(pipes), 0
		server := &http.Server{Handler: http.NotFoundHandler()}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		pool := NewPool()
		pool.DialContext = func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			dials++
			listener <- theirs
			return ours, nil
		}
		for _, step := range []struct {
			idle  time.Duration
			dials int
		}{{0, 1}, {3 * time.Second, 1}, {4500 * time.Millisecond, 2}} {
			time.Sleep(step.idle)
			if _, err := get(pool, "http://upstream"); err != nil || dials != step.dials {
				t.Errorf("after %v: %d connections, %v; want %d", step.idle, dials, err, step.dials)
			}
		}
	})
}

func TestPoolIgnoresProxyVariablesAndSpeaksHTTP2OverTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto, r.Header.Get("Accept-Encoding"))
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	pool := NewPool()
	pool.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	if got, err := get(pool, server.URL); got != "HTTP/2.0" || pool.Proxy != nil {
		t.Errorf("got %q, %v; consults proxy variables: %v", got, err, pool.Proxy != nil)
	}
}

func TestCauseNamesAFailureWithoutQuotingIt(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer plain.Close()
	secure := httptest.NewUnstartedServer(nil)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	stopped := httptest.NewServer(nil)
	stopped.Close()

	failure := func(url string) error {
		_, err := get(NewPool(), url+"?key=hunter2")
		return err
	}
	_, notTLS := NewPool().RoundTrip(httptest.NewRequest(http.MethodGet, "https://"+plain.Listener.Addr().String(), nil)) //nolint:bodyclose // it fails
	for _, c := range []struct {
		err  error
		want string
	}{
		{failure(stopped.URL), "connection refused"},
		{failure(plain.URL), "connection closed"},
		{failure(secure.URL), "untrusted certificate"},
		{failure("https://" + plain.Listener.Addr().String()), "the server does not speak TLS"},
		{notTLS, "the server does not speak TLS"},
		{&net.DNSError{Name: "hunter2"}, "unknown host"},
		{ErrSilent, "timed out"},
		{errors.New("hunter2"), "connection failed"},
	} {
		if got := Cause(c.err); got != c.want {
			t.Errorf("%v: got %q, want %q", c.err, got, c.want)
		}
	}
}

func TestWatchdogBoundsSilenceOnly(t *testing.T) {
	const first, idle = 10 * time.Second, 300 * time.Millisecond
	for name, c := range map[string]struct {
		limits Limits
		reply  func(*Watchdog)
		want   time.Duration // zero for never
	}{
		"no first byte": {Limits{first, idle}, func(*Watchdog) {}, first},
		"steady, then silent": {Limits{first, idle}, func(w *Watchdog) {
			for range 200 {
				time.Sleep(100 * time.Millisecond)
				w.Heard()
			}
		}, 20*time.Second + idle},
		"slow reader": {Limits{first, idle}, func(w *Watchdog) {
			w.Pause()
			time.Sleep(time.Minute)
			w.Heard()
		}, time.Minute + idle},
		"no idle limit":       {Limits{FirstByte: first}, (*Watchdog).Heard, 0},
		"no first-byte limit": {Limits{Idle: idle}, func(*Watchdog) {}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			ctx, w := c.limits.Watch(t.Context())
			c.reply(w)
			var got time.Duration
			select {
			case <-ctx.Done():
				got = time.Since(start)
			case <-time.After(time.Hour):
			}
			w.Stop()
			if got != c.want || ctx.Err() == nil || errors.Is(context.Cause(ctx), ErrSilent) != (c.want > 0) {
				t.Errorf("%s: ended after %v with %v, want %v", name, got, context.Cause(ctx), c.want)
			}
		})
	}
}
