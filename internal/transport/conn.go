package transport

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return wholeConn{c}, nil
}

// A wholeConn sends a body that is in memory with one write. net/http would copy
// it through a new buffer, and make a write of every 32 KiB.
type wholeConn struct{ net.Conn }

func (c wholeConn) ReadFrom(r io.Reader) (int64, error) {
	if rest, ok := r.(*io.LimitedReader); ok {
		if body, ok := rest.R.(io.WriterTo); ok {
			return body.WriteTo(limitedWriter{c.Conn, &rest.N})
		}
	}
	return io.Copy(c.Conn, r)
}

// A limitedWriter keeps a body within the length that its request announced.
type limitedWriter struct {
	io.Writer
	room *int64
}

func (w limitedWriter) Write(p []byte) (int, error) {
	if int64(len(p)) > *w.room {
		return 0, http.ErrContentLength
	}
	n, err := w.Writer.Write(p)
	*w.room -= int64(n)
	return n, err
}
