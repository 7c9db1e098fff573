//go:build !linux && !darwin

package storage

// Room cannot be told on this system.
func Room(string) (free int64, known bool) { return 0, false }
