// Package headroom paces the garbage collector by bytes. Go's default, which
// lets the heap double, interrupts a small process every few milliseconds and
// makes a large one twice as large as it need be.
package headroom

import (
	"os"
	"runtime/debug"
)

// The collector takes its percentage of the ballast too. Nothing reads or writes
// the ballast, so it takes addresses and no memory.
const (
	percent     = 15
	ballastSize = 400 << 20
)

var ballast []byte

// Keep lets 60 MiB of garbage, and 15% of the live heap, gather between
// collections, unless the user has set GOGC or GOMEMLIMIT. It is for a main
// package to call at its start.
func Keep() {
	if ballast == nil && os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, ballastSize)
		debug.SetGCPercent(percent)
	}
}
