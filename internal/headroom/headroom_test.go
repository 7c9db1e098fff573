package headroom

import (
	"runtime"
	"testing"
)

func TestTheRoomGrowsLittleWithTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	Keep()
	for live, want := range map[int]uint64{0: 60, 200: 90} {
		held := make([]byte, live<<20)
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		if got := (stats.NextGC - stats.HeapAlloc) >> 20; got < want-2 || got > want+2 {
			t.Errorf("with %d MiB live there is room for %d MiB, want %d", live, got, want)
		}
		runtime.KeepAlive(held)
	}
}
