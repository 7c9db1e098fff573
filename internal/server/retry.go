package server

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
)

// A request that is not measured is sent again after pauses that double.
const (
	retries      = 4
	firstPause   = 250 * time.Millisecond
	longestPause = 5 * time.Second // whatever Retry-After asks for
)

// ErrUnavailable is matched by the errors of a server that is down or busy.
var ErrUnavailable = errors.New("the server is unavailable")

type unavailableError struct{ error }

func (unavailableError) Is(target error) bool { return target == ErrUnavailable }

// passing reports whether a status tells of the moment, and not of the request.
func passing(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= 500 && status != http.StatusNotImplemented
}

// Passing reports whether the call failed in a way that a later one may not.
func (a *Answer) Passing() bool {
	return passing(a.Status) || a.Outcome == trace.Unreachable && a.Cause != transport.Untrusted
}

func retryAfter(header http.Header) time.Duration {
	seconds, _ := strconv.ParseUint(header.Get("Retry-After"), 10, 16)
	return time.Duration(seconds) * time.Second
}

// persist calls try for as long as it asks for another turn, within the limit.
func persist(ctx context.Context, try func() (again bool, asked time.Duration)) {
	for n := 0; ; n++ {
		again, asked := try()
		if !again || n == retries || !pause(ctx, min(max(asked, firstPause<<n), longestPause)) {
			return
		}
	}
}

// pause reports false if the context ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Insist is Send for a call that is not measured: it outlasts a few seconds in
// which the server is busy or away.
func (c *Client) Insist(ctx context.Context, call Call) (a Answer) {
	persist(ctx, func() (bool, time.Duration) {
		a = c.Send(ctx, call)
		return a.Passing(), a.retryAfter
	})
	return a
}

// insist is fetch, likewise. A refused connection is not tried again: that is most often a wrong address.
func (c *Client) insist(ctx context.Context, method, path string) (p page, err error) {
	persist(ctx, func() (bool, time.Duration) {
		if p, err = c.fetch(ctx, method, path); err != nil {
			cause := transport.Cause(err)
			return cause == transport.Reset || cause == transport.Closed, 0
		}
		return passing(p.status), retryAfter(p.header)
	})
	return p, err
}
