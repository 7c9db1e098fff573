//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
)

// caller is one connection to a proxy.
type caller struct {
	conn       *net.TCPConn
	wire, body *bufio.Reader
	unwatch    func() bool
}

func dial(ctx context.Context, addr string) (*caller, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &caller{conn: conn.(*net.TCPConn), wire: bufio.NewReader(conn), body: bufio.NewReader(nil)}
	c.unwatch = context.AfterFunc(ctx, func() { conn.Close() })
	return c, nil
}

func (c *caller) close() {
	c.unwatch()
	_ = c.conn.SetLinger(0) // leaves no port waiting
	c.conn.Close()
}

// call sends a request and reads its stream to the end, calling onChunk for each event with output.
func (c *caller) call(request []byte, onChunk func()) error {
	_ = c.conn.SetDeadline(time.Now().Add(2 * time.Minute)) // if this fails, so does the write
	if _, err := c.conn.Write(request); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.wire, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("a request got HTTP %d", response.StatusCode)
	}
	c.body.Reset(response.Body)
	for ended := false; ; {
		line, err := c.body.ReadSlice('\n')
		switch {
		case errors.Is(err, io.EOF) && ended:
			return nil
		case err != nil:
			return fmt.Errorf("a stream broke off: %w", err)
		case bytes.Contains(line, []byte(mock.Word)):
			onChunk()
		case bytes.HasPrefix(line, []byte("data: [DONE]")):
			ended = true
		}
	}
}

// crowd is many streams that stay open until the mock releases them.
type crowd struct {
	upstream *mock.Server
	before   mock.Counts
	streams  *errgroup.Group
	size     int
	chunks   atomic.Int64
}

// gather opens a stream for each request, evenly over at least a time, and returns when all have had a chunk.
func gather(ctx context.Context, p *proxy, upstream *mock.Server, requests [][]byte, over time.Duration) (*crowd, error) {
	c := &crowd{upstream: upstream, before: upstream.Counts(), size: len(requests)}
	c.streams, ctx = errgroup.WithContext(ctx)
	opening := make(chan struct{}, 32)
	began := time.Now()
	for i, request := range requests {
		time.Sleep(time.Until(began.Add(over * time.Duration(i) / time.Duration(len(requests)))))
		opening <- struct{}{}
		c.streams.Go(func() error {
			opened := false
			open := func() {
				if !opened {
					opened = true
					<-opening
				}
			}
			defer open()
			caller, err := dial(ctx, p.addr)
			if err != nil {
				return err
			}
			defer caller.close()
			return caller.call(request, func() { open(); c.chunks.Add(1) })
		})
	}
	for range cap(opening) {
		opening <- struct{}{}
	}
	if ctx.Err() != nil {
		return nil, errors.Join(c.streams.Wait(), ctx.Err())
	}
	return c, nil
}

// disperse ends the streams, and checks that every chunk came through.
func (c *crowd) disperse() error {
	c.upstream.Release()
	if err := c.streams.Wait(); err != nil {
		return err
	}
	counts := c.upstream.Counts()
	if served, sent := counts.Finished-c.before.Finished, counts.Chunks-c.before.Chunks; served != c.size || sent != int(c.chunks.Load()) {
		return fmt.Errorf("the mock sent %d chunks in %d streams, and %d came in %d", sent, served, c.chunks.Load(), c.size)
	}
	return nil
}

// pace sends requests at an even rate, whatever becomes of earlier ones, and returns the chunks that came.
func pace(ctx context.Context, p *proxy, requests [][]byte, rate int) (int, error) {
	calls, ctx := errgroup.WithContext(ctx)
	idle := make(chan *caller, len(requests))
	var chunks atomic.Int64
	began := time.Now()
	for i, request := range requests {
		if sleep(ctx, time.Until(began.Add(time.Duration(i)*time.Second/time.Duration(rate)))) != nil {
			break
		}
		calls.Go(func() (err error) {
			var c *caller
			select {
			case c = <-idle:
			default:
				if c, err = dial(ctx, p.addr); err != nil {
					return err
				}
			}
			defer func() { idle <- c }()
			return c.call(request, func() { chunks.Add(1) })
		})
	}
	interrupted := ctx.Err()
	err := calls.Wait()
	for len(idle) > 0 {
		(<-idle).close()
	}
	return int(chunks.Load()), errors.Join(err, interrupted)
}
