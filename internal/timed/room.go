package timed

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// maxUnsentBytes bounds the bodies that have been built ahead and not sent.
	maxUnsentBytes = 256 << 20
	// largeBody is worth letting go of while its reply is awaited.
	largeBody = 32 << 10
)

// bodyRoom is the memory for those bodies.
type bodyRoom struct{ free *semaphore.Weighted }

func newBodyRoom() bodyRoom { return bodyRoom{semaphore.NewWeighted(maxUnsentBytes)} }

// take waits for room for a job's body, and calls full first if it has to.
func (b bodyRoom) take(ctx context.Context, j *job, full func()) (ok bool) {
	size := int64(min(cap(j.body), maxUnsentBytes))
	if !b.free.TryAcquire(size) {
		full()
		if b.free.Acquire(ctx, size) != nil {
			return false
		}
	}
	j.giveRoom = sync.OnceFunc(func() { b.free.Release(size) })
	return true
}
