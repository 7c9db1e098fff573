// Package timed is the part of a replay that runs against the clock. It takes a
// plan's requests and their times, and gives a row for each.
package timed

import (
	"cmp"
	"time"

	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/replay/result"
)

// Pace is how requests follow one another, beyond the times in their schedule.
type Pace struct {
	Causal       bool    // a turn waits for the end of the one before it
	Speed        float64 // divides the time that a skipped turn took
	FreshHistory bool    // a turn sends back the reply that was just generated
	AtOnce       bool    // all are due at the start

	// Totals over all shards. Zero is no limit.
	Concurrency    int // of a closed loop
	MaxConcurrency int // beyond which a request waits
	Shard, Shards  int

	MaxOpen int // beyond which a request is skipped, to spare this machine
}

// share is this shard's part of a cap on open requests.
func (p *Pace) share(total int) int {
	if p.Shards == 0 {
		return total
	}
	return (total + p.Shards - 1 - p.Shard) / p.Shards
}

// openingBurst is how many requests a closed loop or --rate inf sends at the start.
func (p *Pace) openingBurst() int {
	if p.AtOnce {
		return cmp.Or(p.share(p.MaxConcurrency), p.MaxOpen)
	}
	return p.share(p.Concurrency)
}

// limit is the most that may be open before a request waits its turn, or zero.
func (p *Pace) limit() int { return cmp.Or(p.openingBurst(), p.share(p.MaxConcurrency)) }

// Rows is where the rows go. Put is called concurrently, and in any order.
type Rows interface {
	Put(i int, row *result.Row)
	Truncate(length int)
}

// Loop says where requests and their rows go, and when to start and stop.
type Loop struct {
	Client *server.Client
	// Pool has connections opened ahead of time. It is nil for a client that has a
	// transport of its own, and then no socket or timer descriptor is used.
	Pool *server.Pool
	Rows Rows
	Log  *progress.Log

	StartAt      time.Time // zero is at once
	Duration     time.Duration
	Grace        time.Duration
	MaxErrorRate float64
	// Hopeless is shown each finished row, and ends the run by returning true. It may be nil.
	Hopeless func(*result.Row) bool
}
