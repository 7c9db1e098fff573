package alarm

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestNoSleeperWakesEarly(t *testing.T) {
	clock := NewClock()
	defer clock.Close()
	var sleepers sync.WaitGroup
	for i := range 64 {
		sleepers.Go(func() {
			for step := range 10 {
				due := time.Now().Add(time.Duration(i*step-20) * 7 * time.Microsecond)
				if clock.SleepUntil(t.Context(), due); time.Now().Before(due) {
					t.Errorf("woke %s early", time.Until(due))
				}
			}
		})
	}
	sleepers.Wait()
}

func TestTheContextEndsALongSleep(t *testing.T) {
	for _, clock := range []*Clock{nil, NewClock()} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		due := time.Now().Add(time.Minute)
		if clock.SleepUntil(ctx, due); time.Now().After(due) {
			t.Error("it slept on")
		}
		cancel()
		clock.Close()
	}
}

func BenchmarkLateness(b *testing.B) {
	for name, clock := range map[string]*Clock{"go-timers": nil, "precise": NewClock()} {
		b.Run(name, func(b *testing.B) {
			var late []time.Duration
			for b.Loop() {
				due := time.Now().Add(500 * time.Microsecond)
				clock.SleepUntil(b.Context(), due)
				late = append(late, time.Since(due))
			}
			slices.Sort(late)
			b.ReportMetric(float64(late[len(late)/2].Microseconds()), "p50-µs")
		})
		clock.Close()
	}
}
