//go:build unix

package transport

import "golang.org/x/sys/unix"

// descriptorLimit is how many files the process may have open.
func descriptorLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return noDescriptorLimit
	}
	return int(min(limit.Cur, noDescriptorLimit))
}
