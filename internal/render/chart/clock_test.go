package chart

import (
	"strings"
	"testing"
	"time"
)

func TestAClockHasTicksAtRoundTimes(t *testing.T) {
	evening := time.Date(2026, 3, 31, 23, 21, 7, 0, time.UTC)
	for _, c := range []struct {
		clock   Clock
		seconds float64
		want    string
	}{
		{Clock{Date: &evening}, 3600, "23:30 23:40 23:50 1 Apr 00:10 00:20"},
		{Clock{Date: &evening}, 20, "23:21:10 23:21:15 23:21:20 23:21:25"},
		{Clock{Date: &evening}, 9 * 86400, "2 Apr 4 Apr 6 Apr 8 Apr"},
		{Clock{Offset: 25 * time.Minute}, 3000, "30m 40m 50m 1h 1h10m"},
	} {
		var labels []string
		for _, tick := range c.clock.ticks(0, c.seconds) {
			labels = append(labels, tick.Label)
		}
		if got := strings.Join(labels, " "); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
