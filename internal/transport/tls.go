package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

// LoadRoots returns the system's authorities and those in a PEM file. For an
// empty path it returns nil, which stands for the system's alone.
func LoadRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	pem, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, errors.New("the file holds no PEM certificate")
	}
	return roots, nil
}

// Certificate is a server's certificate and key, which follow their files.
type Certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
}

// LoadCertificate reads a PEM certificate chain and its key.
func LoadCertificate(certFile, keyFile string) (*Certificate, error) {
	c := &Certificate{certFile: certFile, keyFile: keyFile}
	pair, err := c.read()
	c.current.Store(pair)
	return c, err
}

func (c *Certificate) read() (*tls.Certificate, error) {
	chain, err := textfile.Read(c.certFile)
	if err != nil {
		return nil, err
	}
	key, err := textfile.Read(c.keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a PEM certificate and its key: %w", c.certFile, c.keyFile, err)
	}
	return &pair, nil
}

// Config serves whichever certificate is current. A handshake never waits for the disk.
func (c *Certificate) Config() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	}
}

// Follow reads the files again at an interval until ctx ends. While they are
// unusable, as they are halfway through a renewal, the last good pair serves.
func (c *Certificate) Follow(ctx context.Context, every time.Duration, log *slog.Logger) {
	tick := time.NewTicker(every)
	defer tick.Stop()
	var failing, expired bool
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		pair, err := c.read()
		if err == nil {
			if old := c.current.Swap(pair); !old.Leaf.Equal(pair.Leaf) {
				log.Info("loaded a new TLS certificate", "expires", pair.Leaf.NotAfter)
			}
		} else if !failing {
			log.Warn("cannot load the TLS certificate again; the last one stays in use", "error", err)
		}
		over := time.Now().After(c.current.Load().Leaf.NotAfter)
		if over && !expired {
			log.Warn("the TLS certificate has expired, so clients will refuse it", "file", c.certFile)
		}
		failing, expired = err != nil, over
	}
}
