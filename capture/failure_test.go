package capture

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestBrokenUpstreamStreamBreaksForTheClient(t *testing.T) {
	for _, variant := range []string{"HTTP/1.1", "HTTP/2", "with a length", "unrecorded"} {
		t.Run(variant, func(t *testing.T) {
			received := make(chan struct{})
			g := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
				if variant == "with a length" {
					w.Header().Set("Content-Length", "9999")
				}
				emit(w, textEvent, textEvent)
				<-received
				panic(http.ErrAbortHandler)
			})
			path := chatPath
			switch variant {
			case "HTTP/2":
				g.useHTTP2()
			case "unrecorded":
				path = "/v1/responses"
			}
			body := g.open(g.request(t.Context(), path, streamRequest))
			expect(t, body, textEvent+textEvent)
			close(received)
			if rest, err := io.ReadAll(body); err == nil || len(rest) > 0 {
				t.Errorf("the stream ended with %q, %v; want only an error", rest, err)
			}
			if path == chatPath {
				r := g.record()
				equal(t, "record", fmt.Sprintln(count(r.Status), r.Outcome, count(r.OutputEvents)), "200 truncated 2\n")
			}
		})
	}
}

func TestDisconnectCancelsTheUpstream(t *testing.T) {
	for name, c := range map[string]struct {
		request, sent  string
		status, events int
	}{
		"before headers": {streamRequest, "", -1, -1},
		"mid-stream":     {streamRequest, textEvent, 200, 1},
		"unstreamed":     {plainRequest, "", -1, -1},
	} {
		t.Run(name, func(t *testing.T) {
			defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
			began, cancelled := make(chan struct{}), make(chan struct{})
			g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
				if bodyOf(r); c.sent != "" {
					emit(w, c.sent)
				}
				close(began)
				<-r.Context().Done()
				close(cancelled)
			})
			defer g.upstream.Close()
			ctx, cancel := context.WithCancel(t.Context())
			leave := func() {
				<-began
				time.Sleep(20 * time.Millisecond)
				cancel()
			}
			if request := g.request(ctx, chatPath, c.request); c.sent == "" {
				go leave()
				g.do(request)
			} else {
				expect(t, g.open(request), c.sent)
				leave()
			}
			await(t, cancelled)
			r := g.record()
			equal(t, "outcome", r.Outcome, "cancelled")
			equal(t, "status", count(r.Status), c.status)
			equal(t, "events", count(r.OutputEvents), c.events)
			equal(t, "elapsed time kept", *r.E2EMillis >= 20, true)
			equal(t, "warned", strings.Contains(g.log.String(), "WARN"), false)
		})
	}
}

func TestClientThatLeavesDuringItsUploadIsRecordedWithoutABody(t *testing.T) {
	g := newRig(t, func(http.ResponseWriter, *http.Request) { t.Error("half a request was forwarded") })
	conn, reader := g.dial()
	_, _ = io.WriteString(conn, "POST "+chatPath+" HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n"+plainRequest)
	_ = conn.(*net.TCPConn).CloseWrite()
	expect(t, reader, "HTTP/1.1 400")
	r := g.record()
	equal(t, "record", fmt.Sprintln(r.Outcome, r.BodyState, len(r.Body), count(r.Status)), "cancelled absent 0 -1\n")
}

func TestDeadUpstreamIsA502ThatHidesItsAddress(t *testing.T) {
	g := newRig(t, nil)
	g.upstream.Close()
	got := g.chat(streamRequest)
	var body struct{ Error struct{ Code int } }
	if err := json.Unmarshal([]byte(got.Body), &body); err != nil || got.Err != nil {
		t.Fatal(err, got.Err)
	}
	equal(t, "reply", fmt.Sprintln(got.Status, body.Error.Code, got.Header.Get("Content-Type")), "502 502 application/json\n")
	r := g.record()
	equal(t, "record", fmt.Sprintln(r.Outcome, count(r.Status), r.BodyState), "unreachable 502 complete\n")
	equal(t, "address revealed", strings.Contains(got.Body+g.log.String(), "127.0.0.1"), false)
	equal(t, "cause logged", strings.Contains(g.log.String(), "connection refused"), true)
}

func TestRequestIsNotRepeatedAfterAReset(t *testing.T) {
	for _, header := range []string{"X-Other", "Idempotency-Key"} {
		var seen atomic.Int32
		g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			if bodyOf(r); seen.Add(1) > 1 {
				panic(http.ErrAbortHandler)
			}
			wellBehaved(w, r)
		})
		equal(t, "first status", g.chat(plainRequest).Status, 200)
		equal(t, "status on the reused connection", g.chat(streamRequest, header, "1").Status, 502)
		equal(t, "requests seen", seen.Load(), 2)
		equal(t, "outcome", g.records()[1].Outcome, "unreachable")
	}
}

func TestTimeoutsBoundSilenceAndNotLength(t *testing.T) {
	t.Parallel()
	const limit = 500 * time.Millisecond
	silent := func(sent ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			bodyOf(r)
			emit(w, sent...)
			<-r.Context().Done()
		}
	}
	for name, c := range map[string]struct {
		firstByte time.Duration
		upstream  http.HandlerFunc
		outcome   string
		status    int
		broken    bool
	}{
		"steady for longer than the limit": {0, func(w http.ResponseWriter, _ *http.Request) {
			for range 40 {
				emit(w, textEvent)
				time.Sleep(limit / 25)
			}
			emit(w, finishEvent)
		}, "ok", 200, false},
		"prefill after the headers is not idleness": {patience, func(w http.ResponseWriter, _ *http.Request) {
			emit(w, "")
			time.Sleep(limit * 3 / 2)
			emit(w, finishEvent)
		}, "ok", 200, false},
		"silent after an event": {0, silent(textEvent), "timeout", 200, true},
		"no headers":            {limit, silent(), "timeout", 504, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newRig(t, c.upstream, func(cfg *Config) { cfg.FirstByteTimeout, cfg.IdleTimeout = c.firstByte, limit })
			got := g.chat(streamRequest)
			r := g.record()
			equal(t, "status", got.Status, c.status)
			equal(t, "broken", got.Err != nil, c.broken)
			equal(t, "outcome", r.Outcome, c.outcome)
			equal(t, "lasted the limit", *r.E2EMillis >= 500, true)
		})
	}
}
