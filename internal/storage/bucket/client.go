package bucket

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tokentape/tokentape/internal/transport"
)

const (
	attempts     = 3
	connectLimit = 5 * time.Second
	silenceLimit = 30 * time.Second
)

// The client is kept for as long as the environment stays, so that a role's
// credentials are fetched once.
var current struct {
	sync.Mutex
	environment []string
	client      *minio.Core
}

func connect() (*minio.Core, error) {
	environment := slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "AWS_") })
	current.Lock()
	defer current.Unlock()
	if current.client == nil || !slices.Equal(environment, current.environment) {
		client, err := newClient()
		if err != nil {
			return nil, err
		}
		current.client, current.environment = client, environment
	}
	return current.client, nil
}

func newClient() (*minio.Core, error) {
	s, source, err := loadAWS()
	if err != nil {
		return nil, err
	}
	roots, err := transport.LoadRoots(s.caBundle)
	if err != nil {
		return nil, fmt.Errorf("AWS_CA_BUNDLE, or the profile's ca_bundle: %w", err)
	}
	connections := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		TLSHandshakeTimeout: 2 * connectLimit,
		DisableCompression:  true,
		DisableKeepAlives:   true, // objects are few and large, and so there is nothing to close
	}
	who, err := newIdentity(source)
	if err != nil {
		return nil, err
	}
	options := &minio.Options{
		Creds: credentials.New(who), Secure: s.endpoint.Scheme == "https", Region: s.region, Transport: connections, MaxRetries: attempts,
	}
	if s.virtualHost {
		options.BucketLookup = minio.BucketLookupDNS
	}
	client, err := minio.NewCore(s.endpoint.Host, options)
	if err != nil {
		return nil, fmt.Errorf("the S3 endpoint: %w", err)
	}
	client.SetS3EnableDualstack(false) // a VPC endpoint answers for the plain names
	return client, nil
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectLimit}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn}, nil
}

// A watchedConn fails after a silence in both directions, so that a transfer
// may take any time but cannot hang.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silenceLimit))
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silenceLimit))
	return c.Conn.Write(p)
}
