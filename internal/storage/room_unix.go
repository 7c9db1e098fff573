//go:build linux || darwin

package storage

import "golang.org/x/sys/unix"

// Room returns the free bytes on the disk of a local folder, if that can be told.
func Room(dir string) (free int64, known bool) {
	var disk unix.Statfs_t
	// Some network and FUSE file systems report no size at all.
	if err := unix.Statfs(dir, &disk); err != nil || disk.Blocks == 0 {
		return 0, false
	}
	const plenty = 1 << 60 // others report one that would overflow
	return int64(min(float64(disk.Bavail)*float64(disk.Bsize), plenty)), true
}
