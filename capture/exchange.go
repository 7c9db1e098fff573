package capture

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/elazarl/goproxy"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/transport"
)

// An exchange is one request on its way through the proxy. To goproxy it is
// both the client's ResponseWriter and the round tripper.
type exchange struct {
	http.ResponseWriter
	proxy    *Proxy
	arrived  time.Time
	received time.Time    // when a body that is held had been read
	seen     *observation // nil on a route that is not recorded, and once reported

	link      clientLink
	admission *admission // nil unless it is to be recorded

	ctx      context.Context
	watchdog *transport.Watchdog
	upload   *upload  // set if the body is forwarded as it arrives
	hijacked net.Conn // the client's, after a WebSocket handshake

	ending   api.Ending
	answered bool // with an error of our own, which is whole however the upstream ended
}

type exchangeKey struct{}

func (x *exchange) serve(r *http.Request) {
	body, err := x.takeBody(r)
	if err != nil {
		x.ending, x.answered = api.EndCancelled, true
		writeError(x, http.StatusBadRequest, "the request body could not be read")
		return
	}
	x.received = time.Now()
	x.ctx, x.watchdog = x.proxy.limits.Watch(context.WithValue(r.Context(), exchangeKey{}, x))
	defer x.watchdog.Stop()

	out := r.WithContext(x.ctx)
	out.Header, out.Body, out.Close = r.Header.Clone(), body, false
	inference := x.seen != nil && x.seen.api != nil
	dropHopByHop(out.Header, !inference && isWebSocket(r.Header))
	out.Header.Del("Expect") // our server answers it
	suppressDefaults(out.Header, "User-Agent")
	x.proxy.upstream.Aim(out)

	x.proxy.relay.ServeHTTP(x, out)
	if x.hijacked != nil {
		_ = x.hijacked.Close()
		x.proxy.metrics.streams.Dec()
	}
}

// report hands over what was seen, the first time that it is called.
func (x *exchange) report() {
	if o := x.seen; o != nil {
		x.seen = nil
		o.elapsed, o.ending = time.Since(x.arrived), x.ending
		x.proxy.intake.submit(o)
	}
}

// Write passes on a reply of our own; the upstream's goes through a clientWriter.
func (x *exchange) Write(p []byte) (int, error) {
	x.link.beginWait()
	defer x.link.endWait(len(p))
	return x.ResponseWriter.Write(p)
}

// Hijack notes the connection, which goproxy would leave open.
func (x *exchange) Hijack() (conn net.Conn, rw *bufio.ReadWriter, err error) {
	x.hijacked, rw, err = http.NewResponseController(x.ResponseWriter).Hijack()
	if x.hijacked != nil {
		x.proxy.roll.leave(x)
		x.proxy.metrics.streams.Inc()
	}
	return x.hijacked, rw, err
}

// RoundTrip never fails, since goproxy would send the error's text to the client.
func (x *exchange) RoundTrip(r *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
	resp, asked, err := x.send(r)
	if name := x.proxy.replicaHeader; name != "" && err == nil && x.seen != nil {
		x.seen.replica = shortValue(resp.Header, name)
	}
	switch {
	case err != nil:
		resp = x.failure(r, err)
	case resp.StatusCode != http.StatusSwitchingProtocols:
		dropHopByHop(resp.Header, false)
		suppressDefaults(resp.Header, "Content-Type", "Date")
		// Wrapped any later, the body would cost the reply its Content-Length.
		resp.Body = x.newReply(resp, asked)
	case isWebSocket(r.Header) && isWebSocket(resp.Header):
		x.watchdog.Pause()
		dropHopByHop(resp.Header, true)
		suppressDefaults(resp.Header, "Date")
		if x.seen != nil {
			// A WebSocket can outlast the recording, so its handshake is the request.
			x.seen.begin(resp)
			x.report()
		}
		return resp, nil
	default:
		_ = resp.Body.Close()
		resp = x.failure(r, errors.ErrUnsupported)
	}
	if x.upload != nil && !x.upload.done.Load() && r.ProtoMajor == 1 {
		// What follows on this connection may be the rest of the body.
		resp.Header.Set("Connection", "close")
	}
	return resp, nil
}

// blame says whose fault an error on the upstream's connection is.
func (x *exchange) blame() api.Ending {
	switch cause := context.Cause(x.ctx); {
	case errors.Is(cause, transport.ErrSilent):
		return api.EndTimeout
	case cause != nil, x.upload != nil && x.upload.failed.Load():
		return api.EndCancelled
	default:
		return api.EndBroken
	}
}

// failure stands in for a reply that never began.
func (x *exchange) failure(r *http.Request, err error) *http.Response {
	status, message := http.StatusBadGateway, "tokentape could not reach its upstream"
	x.ending = x.blame()
	switch x.ending {
	case api.EndTimeout:
		status, message = http.StatusGatewayTimeout, "tokentape's upstream did not answer in time"
		x.proxy.notices.warnThrottled("the upstream did not answer in time")
	case api.EndBroken:
		x.proxy.notices.warnThrottled("cannot reach the upstream", "cause", transport.Cause(err))
	}
	x.answered = x.ending != api.EndCancelled
	if x.answered && x.seen != nil {
		x.seen.status = status
	}
	return &http.Response{
		Request:    r,
		StatusCode: status,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(strings.NewReader(errorBody(status, message))),
	}
}

func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, errorBody(status, message))
}

// errorBody has the shape that OpenAI clients expect.
func errorBody(status int, message string) string {
	var detail, body api.Object
	detail.String("message", message)
	detail.String("type", "proxy_error")
	detail.Raw("param", "null")
	detail.Int("code", status)
	body.Raw("error", string(detail.Bytes()))
	return string(body.Bytes())
}
