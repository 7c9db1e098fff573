package capture

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

const (
	maxBody = 64 << 20 // that is recorded, before and after decompression

	// A client can announce any length, so memory beyond this waits for the bytes.
	maxReserved = 1 << 20
)

// takeBody reads a body that is to be recorded. It returns what there is to
// forward as it arrives: any other body, and one that proves too large.
func (x *exchange) takeBody(r *http.Request) (io.ReadCloser, error) {
	var body io.Reader = r.Body
	if r.Body == nil {
		body = http.NoBody
	}
	if x.seen != nil {
		head := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxReserved)+bytes.MinRead))
		if _, err := head.ReadFrom(io.LimitReader(body, maxBody+1)); err != nil {
			return nil, err
		}
		if head.Len() <= maxBody {
			x.seen.body, x.seen.bodyState = head.Bytes(), trace.BodyComplete
			return http.NoBody, nil
		}
		x.seen.bodyState = trace.BodyOverLimit
		body = io.MultiReader(head, body)
	}
	if r.ContentLength == 0 {
		return http.NoBody, nil
	}
	// Otherwise an HTTP/1 server closes the body when the reply begins, and the
	// transport, failing to read it, cuts that reply short.
	_ = http.NewResponseController(x.ResponseWriter).EnableFullDuplex()
	x.upload = &upload{body: body}
	return x.upload, nil
}

// An upload is a request body that the transport reads on its own goroutine.
type upload struct {
	body         io.Reader
	done, failed atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	if errors.Is(err, io.EOF) {
		u.done.Store(true)
	} else if err != nil {
		u.failed.Store(true)
	}
	return n, err
}

// Close leaves the client's body to the server that owns it.
func (u *upload) Close() error { return nil }

// send forwards the request, and reports whether the reply is to one that was
// changed to ask for token counts.
func (x *exchange) send(r *http.Request) (resp *http.Response, asked bool, err error) {
	pool := x.proxy.pool
	if x.seen == nil || x.seen.bodyState != trace.BodyComplete {
		resp, err = pool.RoundTrip(r)
		return resp, false, err
	}
	changed := x.askForUsage(r.Header)
	if changed != nil {
		asking := withBody(r, changed)
		asking.Header = r.Header.Clone()
		asking.Header.Set("Accept-Encoding", "identity") // the event has to be cut out again
		resp, err = pool.RoundTrip(asking)
		if err != nil || resp.StatusCode != http.StatusBadRequest && resp.StatusCode != http.StatusUnprocessableEntity {
			return resp, true, err
		}
		_ = resp.Body.Close()
	}
	resp, err = pool.RoundTrip(withBody(r, x.seen.body))
	if changed != nil && err == nil && accepted(resp.StatusCode) {
		x.proxy.stopAsking("it refuses stream_options")
	}
	return resp, false, err
}

func (x *exchange) askForUsage(h http.Header) (changed []byte) {
	if x.proxy.asking.Load() && x.seen.bodyEncoding == "" && !isSigned(h) {
		x.seen.guard(func() { changed = api.AskForUsage(x.seen.body) })
	}
	return changed
}

func (p *Proxy) stopAsking(reason string) {
	p.asking.Store(false)
	p.notices.once("no longer asking the upstream for token counts", "reason", reason)
}

func withBody(r *http.Request, body []byte) *http.Request {
	out := r.WithContext(r.Context())
	if len(body) == 0 {
		out.ContentLength, out.TransferEncoding = 0, nil
		return out
	}
	if r.ContentLength >= 0 {
		out.ContentLength = int64(len(body))
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	out.Body, _ = open()
	// GetBody lets the transport move to a new connection if it wrote nothing to a
	// stale one. With these headers it would also repeat a request that was sent.
	if !hasAny(r.Header, "Idempotency-Key", "X-Idempotency-Key") {
		out.GetBody = open
	}
	return out
}

func accepted(status int) bool { return status >= 200 && status < 300 }
