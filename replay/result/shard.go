package result

import (
	"fmt"
	"time"
)

// Shard says which part of a sharded replay a run is, and holds what the merge needs.
type Shard struct {
	// Plan is the [Prepared.ID] of the plan that it ran.
	Plan string `json:"plan"`
	// Index is which shard this is, from 0.
	Index int `json:"index"`
	// Count is how many shards there are.
	Count int `json:"count"`
	// Prepared is the command that wrote the plan.
	Prepared string `json:"prepared_by"`
	// SLO are the objectives, which are judged on the merged rows alone.
	SLO []string `json:"slo"`
	// Warnings are those that the merge cannot work out from the rows.
	Warnings []string `json:"warnings"`
	// Unfaithful are those of [Fidelity.UnfaithfulReasons] that the merge cannot work out either.
	Unfaithful []string `json:"unfaithful,omitempty"`
	// Watched is how many seconds after the start it last read the server's metrics.
	Watched float64 `json:"watched_s"`
}

// String names the shard, as in "shard 0/4".
func (s *Shard) String() string { return fmt.Sprintf("shard %d/%d", s.Index, s.Count) }

// Prepared is a plan that was written for shards.
type Prepared struct {
	// File is its path or s3:// URL.
	File string `json:"file"`
	// ID tells it from every other plan.
	ID string `json:"id"`
	// StartAt is when all shards begin, or nil if each must be told.
	StartAt *time.Time `json:"start_at"`
}
