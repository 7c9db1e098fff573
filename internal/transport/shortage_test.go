package transport

import (
	"net"
	"os"
	"syscall"
	"testing"
)

func TestOnlyThisMachinesLimitsAreShortages(t *testing.T) {
	for errno, want := range map[syscall.Errno]string{
		syscall.EMFILE: NoDescriptors, syscall.ENFILE: NoDescriptors, syscall.EADDRNOTAVAIL: NoPorts, syscall.ENOBUFS: NoMemory,
		syscall.ECONNREFUSED: "", syscall.ETIMEDOUT: "",
	} {
		dial := &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", errno)}
		for _, err := range []error{dial, &net.DNSError{Err: dial.Error()}} {
			if got := Shortage(err); got != want || want != "" && Cause(err) != want {
				t.Errorf("%v: got %q and the cause %q, want %q", err, got, Cause(err), want)
			}
		}
	}
}
