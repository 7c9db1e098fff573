package capture

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/trace"
)

// A client can announce any length, so memory beyond this waits for the bytes.
const maxReserved = 256 << 10

// takeBody reads a body that is to be recorded. It returns what there is to
// forward as it arrives: any other body, and one that proves too large.
func (x *exchange) takeBody(r *http.Request) (io.ReadCloser, error) {
	var body io.Reader = r.Body
	if r.Body == nil {
		body = http.NoBody
	}
	if o := x.seen; o != nil && o.api != nil {
		head, err := o.readBody(body, r.ContentLength)
		if err != nil {
			return nil, err
		}
		if o.limit == "" {
			o.body, o.bodyState = head, trace.BodyComplete
			return http.NoBody, nil
		}
		o.bodyState = trace.BodyOverLimit
		body = io.MultiReader(bytes.NewReader(head), body)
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

// readBody reads to the end, or until it has to name a limit.
func (o *observation) readBody(body io.Reader, announced int64) (head []byte, err error) {
	if announced > maxBody {
		o.limit = limitBody
		return nil, nil
	}
	for err == nil && len(head) <= maxBody {
		if len(head) == cap(head) {
			// One byte to spare, to meet the end without growing again.
			size := min(max(2*len(head), 4<<10), maxBody+1)
			if announced >= int64(len(head)) {
				size = min(max(size, maxReserved), int(announced)+1)
			}
			_, size = poolFor(size)
			if !o.bodyShare.grow(size) {
				o.limit = limitMemory
				return head, nil
			}
			full := head
			head = append(takeBuffer(size), full...)
			recycle(full)
		}
		var n int
		n, err = body.Read(head[len(head):cap(head)])
		head = head[:len(head)+n]
	}
	if len(head) > maxBody {
		o.limit = limitBody
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, err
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
	x.seen.overhead = time.Since(x.received)
	if changed != nil {
		var readers bodyReaders
		defer readers.recycle(changed)
		asking := readers.withBody(r, changed)
		asking.Header = r.Header.Clone()
		asking.Header.Set("Accept-Encoding", "identity") // the event has to be cut out again
		resp, err = pool.RoundTrip(asking)
		if err != nil || !refusedBody(resp.StatusCode) {
			return resp, true, err
		}
		_ = resp.Body.Close()
	}
	resp, err = pool.RoundTrip(x.seen.readers.withBody(r, x.seen.body))
	if changed != nil && err == nil && accepted(resp.StatusCode) {
		x.proxy.stopAsking("it refuses stream_options")
	}
	return resp, false, err
}

func (x *exchange) askForUsage(h http.Header) (changed []byte) {
	o := x.seen
	if x.proxy.asking.Load() && o.skip == "" && o.bodyEncoding == "" && !isSigned(h) {
		o.guard(func() { changed = o.api.AskForUsage(o.body, takeBuffer) })
	}
	// The transport can hold the copy until the reply ends.
	if changed != nil && !o.bodyShare.grow(cap(o.body)+cap(changed)) {
		return nil
	}
	return changed
}

func (p *Proxy) stopAsking(reason string) {
	p.asking.Store(false)
	p.notices.warnOnce("no longer asking the upstream for token counts", "reason", reason)
}

func refusedBody(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusUnprocessableEntity
}

func accepted(status int) bool { return status >= 200 && status < 300 }
