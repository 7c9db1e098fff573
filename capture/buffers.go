package capture

import (
	"bytes"
	"io"
	"math/bits"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// Bodies are held in buffers that are used again. New memory has to be faulted
// in and collected, which for a large body takes longer than relaying it.
const (
	minPooledBits = 9
	maxPooledBits = 22
	stepBits      = 3 // eight sizes to each doubling, so little is wasted
)

var pooled [(maxPooledBits-minPooledBits)<<stepBits + 1]sync.Pool

// poolFor returns the pool for a size, if there is one, and the capacity of its buffers.
func poolFor(size int) (pool *sync.Pool, capacity int) {
	if size > 1<<maxPooledBits {
		return nil, size
	}
	last := max(size, 1<<minPooledBits) - 1
	shift := bits.Len(uint(last)) - 1 - stepBits
	steps := last>>shift + 1
	doublings := shift + stepBits - minPooledBits - 1
	return &pooled[doublings<<stepBits+steps], steps << shift
}

// takeBuffer returns an empty buffer. Beyond its length lies another request's text.
func takeBuffer(size int) []byte {
	pool, capacity := poolFor(size)
	if pool != nil {
		if b, ok := pool.Get().(*[]byte); ok {
			return (*b)[:0]
		}
	}
	return make([]byte, 0, capacity)
}

// recycle takes back a buffer that nothing will read again.
func recycle(b []byte) {
	if pool, capacity := poolFor(cap(b)); pool != nil && capacity == cap(b) {
		pool.Put(&b)
	}
}

// bodyReaders counts who may still read a body: the transport does, on a goroutine of
// its own and even after the reply has come. Used again too soon, the buffer would
// send one client's prompt in another's request.
type bodyReaders struct {
	open atomic.Int32 // readers that were made, and are not known to have reached the end
}

// recycle leaves the body to the collector if it may still be read.
func (b *bodyReaders) recycle(body []byte) {
	if b.open.Load() == 0 {
		recycle(body)
	}
}

func (b *bodyReaders) withBody(r *http.Request, body []byte) *http.Request {
	out := r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		WroteRequest: func(wrote httptrace.WroteRequestInfo) {
			if wrote.Err == nil {
				b.open.Add(-1)
			}
		},
	}))
	if len(body) == 0 {
		out.ContentLength, out.TransferEncoding = 0, nil
		return out
	}
	if r.ContentLength >= 0 {
		out.ContentLength = int64(len(body))
	}
	open := func() (io.ReadCloser, error) {
		b.open.Add(1)
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	out.Body, _ = open()
	// GetBody lets the transport move to a new connection if it wrote nothing to a
	// stale one. With these headers it would also repeat a request that was sent.
	if !hasAny(r.Header, "Idempotency-Key", "X-Idempotency-Key") {
		out.GetBody = open
	}
	return out
}
