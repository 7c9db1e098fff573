package transport

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
)

type countingConn struct {
	net.Conn
	writes []int
}

func (c *countingConn) Write(p []byte) (int, error) {
	c.writes = append(c.writes, len(p))
	return len(p), nil
}

func TestBodyInMemoryIsWrittenAtOnceAndWithinItsLength(t *testing.T) {
	const size = 100_000
	for announced, want := range map[int64]struct {
		writes []int
		err    error
	}{size: {[]int{size}, nil}, size - 1: {nil, http.ErrContentLength}} {
		c := new(countingConn)
		_, err := wholeConn{c}.ReadFrom(io.LimitReader(io.NopCloser(bytes.NewReader(make([]byte, size))), announced))
		if !slices.Equal(c.writes, want.writes) || !errors.Is(err, want.err) {
			t.Errorf("announcing %d: writes of %v, error %v", announced, c.writes, err)
		}
	}
}
