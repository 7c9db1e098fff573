package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"
)

// IdleConnTimeout is below the 5 s after which vLLM closes an idle connection;
// a POST that races that close fails, and is not safe to send again.
const IdleConnTimeout = 4 * time.Second

// NewPool returns a transport that never consults HTTP_PROXY, never changes a
// body's encoding, and keeps enough connections for a burst.
func NewPool() *http.Transport { return NewPoolTrusting(nil) }

// NewPoolTrusting is NewPool with the authorities that LoadRoots returned.
func NewPoolTrusting(roots *x509.CertPool) *http.Transport {
	reserveDescriptors()
	return &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		// All requests share an HTTP/2 connection, so one that died silently must be noticed.
		HTTP2:               &http.HTTP2Config{SendPingTimeout: time.Minute, PingTimeout: time.Minute},
		DialContext:         dial,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		WriteBufferSize:     8 << 10,
		MaxIdleConnsPerHost: 4096,
		IdleConnTimeout:     IdleConnTimeout,
	}
}

// Values of Cause that callers act on.
const (
	Untrusted = "untrusted certificate"
	Reset     = "connection reset"
	Closed    = "connection closed"
)

// Cause names a network failure in words of our own. Go's errors can quote the
// URL's query, a header, or whatever bytes the other side sent.
func Cause(err error) string {
	var (
		dns     *net.DNSError
		cert    *tls.CertificateVerificationError
		notTLS  tls.RecordHeaderError
		network net.Error
	)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection refused"
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return Reset
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return Closed
	case Shortage(err) != "":
		return Shortage(err)
	case errors.As(err, &dns):
		return "unknown host"
	case errors.As(err, &cert):
		return Untrusted
	case errors.As(err, &notTLS), errors.Is(err, http.ErrSchemeMismatch):
		return "the server does not speak TLS"
	case errors.Is(err, ErrSilent), errors.As(err, &network) && network.Timeout():
		return "timed out"
	default:
		return "connection failed"
	}
}
