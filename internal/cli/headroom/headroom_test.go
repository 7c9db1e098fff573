package headroom

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheRoomStaysTheSameAsTheHeapGrows(t *testing.T) {
	t.Setenv("GOGC", "")
	synctest.Test(t, func(t *testing.T) {
		defer Keep()()
		for _, live := range []int{16, 200} {
			held := make([]byte, live<<20)
			runtime.GC()
			time.Sleep(2 * interval)
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			if got := (stats.NextGC - stats.HeapAlloc) >> 20; got < 56 || got > 72 {
				t.Errorf("with %d MiB live there is room for %d MiB, want about 64", live, got)
			}
			runtime.KeepAlive(held)
		}
	})
}
