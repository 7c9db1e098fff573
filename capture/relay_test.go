package capture

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestClientGetsTheSameReplyWithAndWithoutTheProxy(t *testing.T) {
	replies := map[string]http.HandlerFunc{
		"vLLM": wellBehaved,
		"no type": func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Type"] = nil
			_, _ = io.WriteString(w, "<html>")
		},
		"no content": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) },
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"error": func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
			w.Header().Set("Retry-After", "3")
			http.Error(w, "busy", http.StatusTooManyRequests)
		},
		"trailers": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Trailer", "X-Sum")
			emit(w, ": ping\r\n\r\n", textEvent, "data: unfinished")
			w.Header().Set("X-Sum", "7")
		},
	}
	for name, reply := range replies {
		t.Run(name, func(t *testing.T) {
			g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header()["Date"] = nil
				reply(w, r)
			})
			g.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
			for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodHead} {
				for _, path := range []string{chatPath, "/v1/embeddings", "/v1/audio/speech", "/tokenize"} {
					for _, body := range []string{plainRequest, streamRequest, ""} {
						direct := g.do(need(http.NewRequest(method, g.upstream.URL+path, strings.NewReader(body))))
						proxied := g.do(need(http.NewRequest(method, g.front.URL+path, strings.NewReader(body))))
						if direct.Err != nil {
							t.Fatal(direct.Err)
						}
						if diff := cmp.Diff(direct, proxied); diff != "" {
							t.Errorf("%s %s %s:\n%s", method, path, body, diff)
						}
					}
				}
			}
			equal(t, "records, of POSTs for inference only", len(g.records()), 9)
		})
	}
}

func TestUpstreamGetsTheSameRequestWithAndWithoutTheProxy(t *testing.T) {
	const body = `{ "seed":9007199254740993, "vendor_x":{"b":1,"a":2},"model":"m","messages":[{"role":"user","content":"\u00e9"}],
		"tools":[{"function":{"parameters":{"properties":{"zone":{},"city":{},"alt":{}}}}}]}`
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, "host", r.Host, r.Context().Value(http.LocalAddrContextKey).(net.Addr).String())
		fmt.Fprintln(w, r.RequestURI, r.ContentLength, r.Header, bodyOf(r))
	})
	for _, path := range []string{chatPath + "?x=1&a=b;c", "/a%2Fb//c/../d?%zz", "/v1/models?"} {
		for _, encoding := range [][]string{nil, {"identity"}, {"br, gzip"}} {
			send := func(base string) string {
				r := need(http.NewRequest(http.MethodPost, base+path, strings.NewReader(body)))
				r.Header = http.Header{"User-Agent": nil, "Accept-Encoding": encoding, "Authorization": {"Bearer k"}, "X-Two": {"a", "b"}}
				return g.do(r).Body
			}
			equal(t, "request", send(g.front.URL), send(g.upstream.URL))
		}
	}
}

func TestHopByHopHeadersStopAtTheProxy(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, "forwarded headers", fmt.Sprint(r.Header), "map[Content-Length:["+strconv.Itoa(len(bodyOf(r)))+"] User-Agent:[u]]")
		equal(t, "close", r.Close, false)
		for name, value := range map[string]string{"Connection": "X-Hop", "X-Hop": "1", "Keep-Alive": "timeout=5", "Proxy-Authenticate": "Basic"} {
			w.Header().Set(name, value)
		}
	})
	got := g.chat(plainRequest, "Connection", "close, X-Mine", "X-Mine", "1", "Keep-Alive", "1", "Te", "trailers",
		"Upgrade", "h2c", "Proxy-Authorization", "Basic eA==", "Expect", "100-continue", "User-Agent", "u")
	equal(t, "status", got.Status, 200)
	for _, name := range []string{"X-Hop", "Keep-Alive", "Proxy-Authenticate"} {
		equal(t, name, got.Header.Get(name), "")
	}
}

// hiddenFlusher is the kind of wrapper that middleware puts around a ResponseWriter.
type hiddenFlusher struct{ http.ResponseWriter }

func (w hiddenFlusher) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestHeadersAndEachEventArriveBeforeTheNextIsWritten(t *testing.T) {
	for _, contentType := range []string{"text/event-stream; charset=utf-8", "text/event-stream", "Text/Event-Stream", "application/x-ndjson"} {
		next := make(chan struct{})
		g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			bodyOf(r)
			w.Header().Set("Content-Type", contentType)
			for _, event := range []string{"", textEvent, finishEvent} {
				emit(w, event)
				select {
				case <-next:
				case <-r.Context().Done():
				}
			}
		})
		wrapped := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Middleware", "1")
			g.proxy.ServeHTTP(hiddenFlusher{w}, r)
			equal(t, "preset header", w.Header().Get("X-Middleware"), "1")
		}))
		t.Cleanup(wrapped.Close)
		for _, url := range []string{g.front.URL + chatPath, g.front.URL + "/v1/responses", wrapped.URL + chatPath} {
			r := need(http.NewRequest(http.MethodPost, url, strings.NewReader(streamRequest)))
			r.Header.Set("Accept-Encoding", "gzip")
			body := g.open(r)
			for _, event := range []string{"", textEvent, finishEvent} {
				expect(t, body, event)
				next <- struct{}{}
			}
			equal(t, "rest", string(need(io.ReadAll(body))), "")
		}
	}
}

func (g *rig) dial() (net.Conn, *bufio.Reader) {
	conn := need(net.Dial("tcp", g.front.Listener.Addr().String()))
	g.t.Cleanup(func() { conn.Close() })
	return conn, bufio.NewReader(conn)
}

func TestNoHostButTheUpstreamIsReached(t *testing.T) {
	var connections atomic.Int32
	other := httptest.NewUnstartedServer(http.NotFoundHandler())
	other.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	other.Start()
	defer other.Close()
	host := other.Listener.Addr().String()

	g := newRig(t, wellBehaved)
	for target, want := range map[string]int{
		"POST http://" + host + chatPath: 400,
		"CONNECT " + host:                400,
		"GET //" + host + "/":            200,
		"GET /":                          200,
	} {
		conn, reader := g.dial()
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s\r\n\r\n", target, host)
		expect(t, reader, fmt.Sprint("HTTP/1.1 ", want))
	}
	equal(t, "connections to the other server", connections.Load(), 0)
}

func TestUntrustedCertificateIsRefused(t *testing.T) {
	secure := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("reached") }))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	g := newRig(t, nil, func(cfg *Config) { cfg.Upstream = secure.URL })
	equal(t, "status", g.chat(plainRequest).Status, 502)
	equal(t, "outcome", g.record().Outcome, "unreachable")
	equal(t, "cause logged", strings.Contains(g.log.String(), "untrusted certificate"), true)
}

func TestWebSocketIsRelayedAndClosedWithTheUpstream(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, "upgrade", r.Header.Get("Upgrade"), "websocket")
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		line, _ := rw.ReadString('\n')
		_, _ = io.WriteString(conn, "echo "+line)
	})
	conn, reader := g.dial()
	_, _ = io.WriteString(conn, "GET /v1/realtime HTTP/1.1\r\nHost: x\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n")
	resp, err := http.ReadResponse(reader, nil)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	equal(t, "status", resp.StatusCode, 101)
	_, _ = io.WriteString(conn, "frame\n")
	equal(t, "frames", string(need(io.ReadAll(reader))), "echo frame\n")
	equal(t, "status recorded", count(g.record().Status), 101)
}

func TestReplyThatBeginsBeforeTheUploadEndsIsWhole(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		emit(w, "early ")
		emit(w, bodyOf(r))
	})
	conn, reader := g.dial()
	_, _ = io.WriteString(conn, "POST /v1/audio/transcriptions HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none \r\n")
	resp, err := http.ReadResponse(reader, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	expect(t, resp.Body, "early ")
	_, _ = io.WriteString(conn, "3\r\ntwo\r\n0\r\n\r\n")
	equal(t, "rest", string(need(io.ReadAll(resp.Body))), "one two")
}

func TestBurstsReuseUpstreamConnections(t *testing.T) {
	const burst = 20
	var peers sync.Map
	var gathered sync.WaitGroup
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		peers.Store(r.RemoteAddr, true)
		gathered.Done()
		gathered.Wait()
		wellBehaved(w, r)
	})
	for range 3 {
		gathered.Add(burst)
		var clients sync.WaitGroup
		for range burst {
			clients.Go(func() { equal(t, "stream", g.chat(streamRequest).Body, textEvent+finishEvent+doneEvent) })
		}
		clients.Wait()
	}
	connections := 0
	for range peers.Range {
		connections++
	}
	if connections > burst*3/2 {
		t.Errorf("%d connections for bursts of %d", connections, burst)
	}
	equal(t, "records", len(g.records()), 3*burst)
}
