package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"slices"
	"strconv"
	"time"
)

const checkTimeout = 5 * time.Second

func port(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// Address is the host and port that a request for a URL connects to.
func Address(u *url.URL) string { return net.JoinHostPort(u.Hostname(), port(u)) }

// Address is the server's host and port.
func (e *Endpoint) Address() string { return Address(&e.base) }

// Secure reports whether the server speaks TLS.
func (e *Endpoint) Secure() bool { return e.base.Scheme == "https" }

// Reach opens a connection to the server and closes it, sending no request.
// An https server must show a certificate that roots, or the system, vouch for.
func (e *Endpoint) Reach(ctx context.Context, roots *x509.CertPool) error {
	dialer := &net.Dialer{Timeout: checkTimeout}
	dial := dialer.DialContext
	if e.Secure() {
		dial = (&tls.Dialer{NetDialer: dialer, Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}).DialContext
	}
	conn, err := dial(ctx, "tcp", e.Address())
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// LeadsTo reports whether a connection to the server could reach a listener on
// this machine. It connects to nothing.
func (e *Endpoint) LeadsTo(ctx context.Context, listening *net.TCPAddr) bool {
	if number, _ := strconv.Atoi(port(&e.base)); number != listening.Port {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", e.base.Hostname())
	return slices.ContainsFunc(ips, func(ip net.IP) bool {
		if listening.IP.IsUnspecified() {
			return isLocal(ip)
		}
		return ip.Equal(listening.IP) || ip.IsUnspecified() && listening.IP.IsLoopback()
	})
}

func isLocal(ip net.IP) bool {
	local, _ := net.InterfaceAddrs()
	return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(local, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}
