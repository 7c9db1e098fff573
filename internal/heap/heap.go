// Package heap paces the garbage collector for commands that hold a trace's index.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// By default the heap grows to twice what is live. An index has no pointers and costs
// a collection next to nothing, so it need not be matched by as much garbage.
const (
	garbageBytes = 64 << 20
	leastPercent = 25
	mostPercent  = 800 // the runtime scales its smallest heap, 4 MiB, by this too
)

// Pace makes the process collect within 64 MiB of garbage, or a quarter of the live
// heap if that is more. It does nothing if the user has set GOGC.
var Pace = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
})

// adjust sets the pace, and runs again after the next collection.
func adjust(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// Setting it stops the world for a moment, which a replay would feel.
	if next := percent(live[0].Value.Uint64()); next != current {
		current = next
		debug.SetGCPercent(next)
	}
	runtime.AddCleanup(new(*byte), adjust, struct{}{})
}

var current int

// percent moves in steps, so that it seldom changes.
func percent(live uint64) int {
	p := mostPercent
	for p > leastPercent && live*uint64(p)/100 > garbageBytes {
		p /= 2
	}
	return p
}
