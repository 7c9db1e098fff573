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
	events bool // the body is an event stream
	stream bool // the body may be slow to begin

	// All that each piece touches lies together: with many streams, none of it is in the cache.
	client  clientWriter
	control http.ResponseController
	filter  api.UsageFilter
}

func (x *exchange) newReply(resp *http.Response, asked bool) *reply {
	events := api.IsEventStream(resp.Header.Get("Content-Type"))
	b := &reply{ReadCloser: resp.Body, x: x, events: events, stream: events || resp.ContentLength < 0}
	if x.seen == nil {
		return b
	}
	x.seen.begin(resp)
	switch {
	case !asked || !events || !accepted(resp.StatusCode):
	case x.seen.replyEncoding != "":
		x.proxy.stopAsking("it compresses streams, so the extra event cannot be removed")
	default:
		b.client.filter = &b.filter
		resp.Header.Del("Content-Length")
	}
	return b
}

// WriteTo relays the body, and leaves in the exchange how it ended. The writer that
// goproxy offers only leads back to the client's.
func (b *reply) WriteTo(io.Writer) (int64, error) {
	x := b.x
	client := &b.client
	b.control = *http.NewResponseController(x.ResponseWriter)
	client.w, client.control, client.link, client.guard = x.ResponseWriter, &b.control, &x.link, x.seen.guard
	if b.events {
		x.proxy.metrics.streams.Inc()
		defer x.proxy.metrics.streams.Dec()
	}
	size := bulkBuffer
	if b.stream {
		size = streamBuffer
		client.sendHeadersSoon()
	}
	buf := make([]byte, size)
	first := true
	for {
		n, err := b.Read(buf)
		at := time.Since(x.arrived)
		if n > 0 {
			x.watchdog.Pause() // a slow client is not a silent server
			if !client.relay(buf[:n]) {
				x.ending = api.EndCancelled
				return client.close()
			}
			if x.seen != nil {
				if first && x.seen.overhead > 0 { // later pieces can wait for a slow client
					x.seen.overhead += time.Since(x.arrived) - at
				}
				first = false
				x.seen.feed(buf[:n], at)
			}
			x.watchdog.Heard()
		}
		if err != nil {
			return b.end(client, err), nil
		}
	}
}

func (b *reply) end(client *clientWriter, err error) (sent int64) {
	x := b.x
	if !errors.Is(err, io.EOF) {
		x.ending = x.blame()
		client.relay(nil) // an aborted handler's buffer is discarded
	}
	switch x.ending {
	case api.EndBroken:
		x.proxy.notices.warnThrottled("the upstream broke off a reply", "cause", transport.Cause(err))
	case api.EndTimeout:
		x.proxy.notices.warnThrottled("the upstream fell silent during a reply")
	}
	sent, _ = client.close() // the reply is over, whether or not the client stayed
	return sent
}
