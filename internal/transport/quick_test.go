package transport

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"golang.org/x/net/nettest"
)

func quickPair() (dialed, accepted net.Conn, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer listener.Close()
	if dialed, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, nil, err
	}
	accepted, err = QuickListener{listener}.Accept()
	return quicken(dialed), accepted, func() { dialed.Close(); accepted.Close() }, err
}

func TestQuickConnectionsKeepTheContract(t *testing.T) { nettest.TestConn(t, quickPair) }

func TestQuickConnectionsCarryMoreThanSocketsHoldAndNameAReset(t *testing.T) {
	a, b, stop, err := quickPair()
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	const size = 16 << 20
	written := make(chan int)
	go func() {
		n, _ := a.Write(make([]byte, size))
		written <- n
	}()
	if n, err := io.ReadFull(b, make([]byte, size)); err != nil || <-written != size {
		t.Fatalf("read %d bytes: %v", n, err)
	}
	_ = a.(interface{ SetLinger(int) error }).SetLinger(0)
	a.Close()
	_, err = b.Read(make([]byte, 1))
	if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "read" || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("reading after a reset gives %v", err)
	}
	if _, err = b.Write([]byte("x")); Cause(err) != "connection reset" {
		t.Errorf("writing after a reset gives %v", err)
	}
}
