package run

import (
	"fmt"
	"path/filepath"
	"reflect"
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

// mismatch says why a run is no shard of the same replay as another, or is empty.
func mismatch(c, other Contract) string {
	switch s, o := c.Output.Shard, other.Output.Shard; {
	case s == nil:
		return "is no shard"
	case s.Plan != o.Plan:
		return "ran another plan"
	case s.Count != o.Count:
		return fmt.Sprintf("is one of %d shards, not of %d", s.Count, o.Count)
	case !c.Output.Started.Equal(other.Output.Started):
		return "had another --start-at"
	case s.Index < 0 || s.Index >= s.Count, !reflect.DeepEqual(c.Workload, other.Workload), c.Load != other.Load:
		return "did not keep to the plan"
	}
	return ""
}

// IsShard reports whether a directory holds one shard of a run.
func IsShard(dir string) bool {
	var record Record
	return ReadJSON(filepath.Join(dir, RecordFile), &record) == nil && record.Contract.Output.Shard != nil
}
