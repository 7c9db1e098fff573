package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
	"strconv"
	"time"
)

const checkTimeout = 5 * time.Second

func (e *Endpoint) port() string {
	return cmp.Or(e.base.Port(), map[string]string{"http": "80", "https": "443"}[e.base.Scheme])
}

// Reach opens a connection to the server and closes it, sending no request.
// An https server must show a certificate that roots, or the system, vouch for.
func (e *Endpoint) Reach(ctx context.Context, roots *x509.CertPool) error {
	dialer := &net.Dialer{Timeout: checkTimeout}
	dial := dialer.DialContext
	if e.base.Scheme == "https" {
		dial = (&tls.Dialer{NetDialer: dialer, Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}).DialContext
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(e.base.Hostname(), e.port()))
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// LeadsTo reports whether a connection to the server could reach a listener on
// this machine. It connects to nothing.
func (e *Endpoint) LeadsTo(ctx context.Context, listening *net.TCPAddr) bool {
	if port, _ := strconv.Atoi(e.port()); port != listening.Port {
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
