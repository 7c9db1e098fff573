package result

import (
	"fmt"
	"time"
)

// Shard says which part of a sharded replay a run is, and holds what the merge needs.
type Shard struct {
	Plan     string   `json:"plan"`
	Index    int      `json:"index"`
	Count    int      `json:"count"`
	Prepared string   `json:"prepared_by"` // the command
	SLO      []string `json:"slo"`         // judged on the merged rows alone
	Warnings []string `json:"warnings"`    // those that do not come from the rows
	// Watched is how many seconds after the start it last read the server's metrics.
	Watched float64 `json:"watched_s"`
}

func (s *Shard) String() string { return fmt.Sprintf("shard %d/%d", s.Index, s.Count) }

// Prepared is a plan that was written for shards.
type Prepared struct {
	File    string     `json:"file"`
	ID      string     `json:"id"`
	StartAt *time.Time `json:"start_at"`
}
