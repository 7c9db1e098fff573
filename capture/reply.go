package capture

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/transport"
)

// Streams are many and their events small; other bodies are brief and can be large.
const (
	streamBuffer = 4 << 10
	bulkBuffer   = 32 << 10
)

// A reply is the upstream's body. goproxy copies it with io.Copy, which hands
// the loop to WriteTo, so that flushing and errors are ours to handle.
type reply struct {
	io.ReadCloser
	x      *exchange
	stream bool             // the body may be slow to begin
	filter *api.UsageFilter // set if the proxy asked for token counts
}

func (x *exchange) newReply(resp *http.Response, asked bool) *reply {
	events := api.IsEventStream(resp.Header.Get("Content-Type"))
	b := &reply{ReadCloser: resp.Body, x: x, stream: events || resp.ContentLength < 0}
	if x.seen == nil {
		return b
	}
	x.seen.begin(resp)
	switch {
	case !asked || !events || !accepted(resp.StatusCode):
	case x.seen.replyEncoding != "":
		x.proxy.stopAsking("it compresses streams, so the extra event cannot be removed")
	default:
		b.filter = new(api.UsageFilter)
		resp.Header.Del("Content-Length")
	}
	return b
}

// WriteTo relays the body, and leaves in the exchange how it ended.
func (b *reply) WriteTo(w io.Writer) (int64, error) {
	x := b.x
	client := &clientWriter{w: w, control: http.NewResponseController(x.ResponseWriter)}
	size := bulkBuffer
	if b.stream {
		size = streamBuffer
		client.send(nil) // the headers
	}
	buf := make([]byte, size)
	for client.err == nil {
		n, err := b.Read(buf)
		at := time.Since(x.arrived)
		if n > 0 {
			x.watchdog.Pause() // a slow client is not a silent server
			if client.send(b.filtered(buf[:n])); client.err == nil && x.seen != nil {
				x.seen.feed(buf[:n], at)
			}
			x.watchdog.Heard()
		}
		if err != nil && client.err == nil {
			b.end(client, err)
			return client.sent, nil
		}
	}
	x.ending = api.EndCancelled
	return client.sent, client.err
}

func (b *reply) filtered(p []byte) []byte {
	if b.filter != nil && !b.x.seen.guard(func() { p = b.filter.Filter(p) }) {
		b.filter = nil
	}
	return p
}

func (b *reply) end(client *clientWriter, err error) {
	x := b.x
	if !errors.Is(err, io.EOF) {
		x.ending = x.blame()
	}
	var rest []byte
	if b.filter != nil {
		rest = b.filter.Rest()
	}
	if len(rest) > 0 || x.ending != api.EndClean {
		client.send(rest) // an aborted handler's buffer is discarded
	}
	switch x.ending {
	case api.EndBroken:
		x.proxy.notices.often("the upstream broke off a reply", "cause", transport.Cause(err))
	case api.EndTimeout:
		x.proxy.notices.often("the upstream fell silent during a reply")
	}
}

// clientWriter flushes every write, and remembers a failure.
type clientWriter struct {
	w       io.Writer
	control *http.ResponseController
	sent    int64
	err     error
}

func (c *clientWriter) send(p []byte) {
	if len(p) > 0 {
		n, err := c.w.Write(p)
		if c.sent, c.err = c.sent+int64(n), err; err != nil {
			return
		}
	}
	if err := c.control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		c.err = err
	}
}
