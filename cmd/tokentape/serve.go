package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"
)

func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

func newServer(handler http.Handler) *http.Server {
	server := &http.Server{
		Handler: handler,
		// A read or write timeout would bound a whole upload or stream.
		ReadHeaderTimeout: time.Minute,
		// Longer than clients keep a connection, so that no POST races our close.
		IdleTimeout: 15 * time.Minute,
		// Its messages can quote a request.
		ErrorLog:  log.New(io.Discard, "", 0),
		Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}

// serve answers requests until ctx ends, then closes the listener and waits for
// the open ones to finish, however long they stream.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	return serveOn(ctx, listener, newServer(handler))
}

// serveOn speaks TLS if the server is configured for it.
func serveOn(ctx context.Context, listener net.Listener, server *http.Server) error {
	stopped := make(chan error, 1)
	go func() {
		if server.TLSConfig != nil {
			stopped <- server.ServeTLS(listener, "", "")
		} else {
			stopped <- server.Serve(listener)
		}
	}()
	select {
	case err := <-stopped:
		_ = server.Shutdown(context.WithoutCancel(ctx))
		return fmt.Errorf("stopped serving: %w", err)
	case <-ctx.Done():
		err := server.Shutdown(context.WithoutCancel(ctx))
		<-stopped
		return err
	}
}
