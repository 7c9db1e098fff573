// Package headroom paces the garbage collector by bytes. Go's default, which
// lets the heap double, interrupts a small process every few milliseconds and
// makes a large one twice as large as it need be.
package headroom

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	room = 64 << 20
	// A very large heap gets more room than that, or collecting would be all that the process did.
	leastPercent = 20
	// smallestHeap is what the runtime takes its percentage of when less is live.
	smallestHeap = 4 << 20
	// interval is too short for a process to fill the room.
	interval = 40 * time.Millisecond
)

// Keep lets about 64 MiB of garbage gather between collections until stop is
// called, unless the user has set GOGC. It is for a main package to call.
func Keep() (stop func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		set := percent()
		defer debug.SetGCPercent(debug.SetGCPercent(set))
		for tick := time.Tick(interval); ; {
			select {
			case <-stopping:
				return
			case <-tick:
			}
			// Setting it stops every goroutine for a moment, so a small change is not worth it.
			if want := percent(); 10*max(want-set, set-want) > set {
				set = want
				debug.SetGCPercent(set)
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

func percent() int {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	live := samples[0].Value.Uint64() + samples[1].Value.Uint64()
	return max(leastPercent, int(100*room/max(live, smallestHeap)))
}
