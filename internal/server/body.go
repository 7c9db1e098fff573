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
	var reader atomic.Pointer[bytes.Reader]
	open := func(body []byte) io.ReadCloser {
		reader.Store(bytes.NewReader(body))
		return io.NopCloser(reader.Load())
	}
	again, written := call.Again, call.Written
	r.Body = open(call.Body)
	r.GetBody = func() (io.ReadCloser, error) {
		body, err := again()
		return open(body), err
	}
	return r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		WroteRequest: func(wrote httptrace.WroteRequestInfo) {
			if wrote.Err == nil { // so the transport reads no more of it, and will not ask for another
				reader.Load().Reset(nil)
			}
			written()
		},
	}))
}
