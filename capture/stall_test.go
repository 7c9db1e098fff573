package capture

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func impatient(p *Proxy) { p.roll.patience = 400 * time.Millisecond }

// begin sends a request's headers and the start of its body on a connection of its own.
func (g *rig) begin(path, body string, sent int) net.Conn {
	conn := need(net.Dial("tcp", g.front.Listener.Addr().String()))
	g.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nX-Class: stalled\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body[:sent])
	return conn
}

// admitted counts the open requests of which so many bytes have been read. The gauge counts them sooner.
func (g *rig) admitted(bytes int) (n int) {
	g.proxy.roll.mu.Lock()
	defer g.proxy.roll.mu.Unlock()
	for x := range g.proxy.roll.open {
		if x.link.moved.Load() >= int64(bytes) {
			n++
		}
	}
	return n
}

func promptOfSize(n int) string {
	return strings.Replace(plainRequest, "hello", strings.Repeat("a", n), 1)
}

// flooding answers a stream without end, and anything else as usual.
func flooding(w http.ResponseWriter, r *http.Request) {
	if !strings.Contains(bodyOf(r), `"stream":true`) {
		wellBehaved(w, r)
		return
	}
	for comments := strings.Repeat(": ping\n\n", 8<<10); r.Context().Err() == nil; {
		emit(w, comments)
	}
}

func TestStalledUploadsCostOthersNoBody(t *testing.T) {
	for _, size := range []int{6 << 20, 300 << 10} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			const limit = 16 << 20
			body := promptOfSize(size)
			var whole atomic.Int64
			g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
				if bodyOf(r) == body {
					whole.Add(1)
				}
				wellBehaved(w, r)
			}, func(c *Config) { c.ClassHeader = "X-Class" }, func(p *Proxy) { p.held.limit = limit })
			var stalled []net.Conn
			for range 2 * limit / size {
				stalled = append(stalled, g.begin(chatPath, body, size))
			}
			eventually(t, "the uploads", func() bool { return g.admitted(size) == len(stalled) })
			eventually(t, "half of the memory to be free", func() bool { return g.metric("tokentape_held_bytes") <= limit/2 })
			for _, n := range []int{10, 100 << 10, 1 << 20} {
				equal(t, "reply", g.chat(promptOfSize(n), "X-Class", "ordinary").Body, plainReply)
			}
			for _, conn := range stalled {
				_, _ = io.WriteString(conn, body[size:])
				equal(t, "a late upload is served", strings.Contains(string(need(io.ReadAll(conn))), plainReply), true)
			}
			equal(t, "forwarded whole", int(whole.Load()), len(stalled))
			withBody := 0
			for _, r := range g.records() {
				if r.Class == "ordinary" && r.BodyState == "complete" {
					withBody++
				}
			}
			equal(t, "ordinary records with a body", withBody, 3)
			equal(t, "held at the end", g.metric("tokentape_held_bytes"), 0)
		})
	}
}

func TestStalledClientsDoNotHoldUpSealingAndAreStillServed(t *testing.T) {
	t.Parallel()
	g := newRig(t, flooding, impatient)
	upload, deaf := g.begin(chatPath, plainRequest, 20), g.begin(chatPath, streamRequest, len(streamRequest))
	eventually(t, "both", func() bool { return g.admitted(20) == 2 })
	g.chat(plainRequest)

	sealed := make(chan error)
	go func() { sealed <- g.proxy.seal() }()
	equal(t, "sealing", await(t, sealed), nil)
	_, _ = io.WriteString(upload, plainRequest[20:])
	equal(t, "the upload is served", strings.Contains(string(need(io.ReadAll(upload))), plainReply), true)
	deaf.Close()

	got := map[string]int{}
	for _, r := range g.records() {
		if r.Gap != nil {
			got[r.Gap.Reason] += r.Gap.Count
		} else {
			got[r.BodyState]++
		}
	}
	equal(t, "trace", fmt.Sprint(got), "map[client_stalled:2 complete:1]")
	equal(t, "summary", strings.Contains(g.log.String(), "served=3 written=1 dropped=2"), true)
}

func TestOnlyStalledClientsAreHungUpOn(t *testing.T) {
	t.Parallel()
	finish := make(chan struct{})
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Class") == "patient" {
			<-finish
		}
		flooding(w, r)
	}, impatient)
	g.begin(chatPath, plainRequest, 20)
	g.begin("/v1/audio/speech", plainRequest, 20)
	g.begin(chatPath, streamRequest, len(streamRequest))
	trickle := g.begin(chatPath, promptOfSize(1<<20), 1)
	g.useHTTP2()
	g.open(g.request(t.Context(), chatPath, streamRequest))
	patient := make(chan answer)
	go func() { patient <- g.chat(plainRequest, "X-Class", "patient") }()
	eventually(t, "all", func() bool { return g.metric("tokentape_open_requests") == 6 })

	eventually(t, "the stalled to go", func() bool {
		_, _ = io.WriteString(trickle, " ")
		return g.proxy.HangUpStalled() == 1 && g.metric("tokentape_open_requests") == 1
	})
	close(finish)
	equal(t, "the one that waited for the server", await(t, patient).Body, plainReply)
}
