package server

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// withDroppedBody gives a request a body that is let go of once it has been written.
// net/http would hold it until the reply has ended.
func withDroppedBody(r *http.Request, call Call) *http.Request {
	// Only the first try's is dropped: word that it was written may come during the second.
	var first atomic.Pointer[bytes.Reader]
	first.Store(bytes.NewReader(call.Body))
	again, written := call.Again, call.Written
	r.Body = io.NopCloser(first.Load())
	r.GetBody = func() (io.ReadCloser, error) {
		first.Store(nil)
		body, err := again()
		return io.NopCloser(bytes.NewReader(body)), err
	}
	return r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		WroteRequest: func(wrote httptrace.WroteRequestInfo) {
			if reader := first.Swap(nil); reader != nil && wrote.Err == nil { // so the transport reads no more of it
				reader.Reset(nil)
			}
			written()
		},
	}))
}
