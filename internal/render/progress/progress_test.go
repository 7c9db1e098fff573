package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPlainWriterGetsOccasionalLinesUntilStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := New(&out)
		stop := log.Follow(func() string { return "50% done" })
		time.Sleep(logEvery + time.Second)
		log.Printf("warning %d", 1)
		time.Sleep(logEvery)
		stop()
		time.Sleep(time.Minute)
		if want := "50% done\nwarning 1\n50% done\n"; out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	})
}
