// Package ahead lets a second core prepare what the first is about to work on.
package ahead

import (
	"iter"
	"runtime"
)

// A batch ends at either limit. At most three are in memory.
const (
	batchItems = 256
	batchBytes = 1 << 20
)

// Of yields the items of a sequence that runs on a goroutine of its own, which has
// ended when the loop has. The sequence must never block for long.
func Of[T any](items iter.Seq[T], size func(T) int) iter.Seq[T] {
	if runtime.GOMAXPROCS(0) == 1 {
		return items
	}
	return func(yield func(T) bool) {
		batches, stop := make(chan []T, 1), make(chan struct{})
		go fill(batches, stop, items, size)
		defer func() {
			close(stop)
			for range batches { //nolint:revive // waits for the goroutine
			}
		}()
		for batch := range batches {
			for _, item := range batch {
				if !yield(item) {
					return
				}
			}
		}
	}
}

func fill[T any](batches chan<- []T, stop <-chan struct{}, items iter.Seq[T], size func(T) int) {
	defer close(batches)
	var batch []T
	bytes := 0
	for item := range items {
		batch, bytes = append(batch, item), bytes+size(item)
		if len(batch) < batchItems && bytes < batchBytes {
			continue
		}
		batches <- batch
		batch, bytes = make([]T, 0, len(batch)), 0
		select {
		case <-stop:
			return
		default:
		}
	}
	batches <- batch
}
