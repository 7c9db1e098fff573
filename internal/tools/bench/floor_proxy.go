//go:build linux

package main

import (
	"bytes"
	"io"
	"net/http"

	library "github.com/elazarl/goproxy"
)

// serveBareProxy relays with goproxy and does nothing else. It reads each body
// first, since otherwise some streams are cut short.
func serveBareProxy(listen, upstream string) error {
	relay := library.NewProxyHttpServer()
	relay.KeepAcceptEncoding = true
	relay.Tr = &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 4096}
	return http.ListenAndServe(listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, max(r.ContentLength, 0))
		if _, err := io.ReadFull(r.Body, body); err != nil || r.Method != http.MethodPost {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		r.URL.Scheme, r.URL.Host, r.Body = "http", upstream, io.NopCloser(bytes.NewReader(body))
		relay.ServeHTTP(w, r)
	}))
}
