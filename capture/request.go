package capture

import (
	"net/http"
	"time"

	"github.com/tokentape/tokentape/internal/trace"
)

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
