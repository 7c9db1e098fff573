package transport

import (
	"errors"
	"net"
	"strings"
	"syscall"
)

// The values of Cause that lie with this machine, and not with the server.
const (
	NoDescriptors = "too many open files"
	NoPorts       = "no free local port"
	NoMemory      = "no memory for a connection"
)

var shortages = map[syscall.Errno]string{
	syscall.EMFILE: NoDescriptors, syscall.ENFILE: NoDescriptors,
	syscall.EADDRNOTAVAIL: NoPorts, syscall.EADDRINUSE: NoPorts,
	syscall.ENOBUFS: NoMemory, syscall.ENOMEM: NoMemory,
}

// Shortage is the Cause of a failure if this machine ran out of something, and otherwise empty.
func Shortage(err error) string {
	var dns *net.DNSError
	lookup := errors.As(err, &dns)
	for errno, cause := range shortages {
		// The resolver keeps only the text of its socket's error.
		if errors.Is(err, errno) || lookup && strings.HasSuffix(dns.Err, errno.Error()) {
			return cause
		}
	}
	return ""
}
