//go:build !linux || !(amd64 || arm64)

package transport

import "net"

func quicken(c net.Conn) net.Conn { return c }

// AllowPreemption has nothing to do on this system.
func AllowPreemption() {}
