package run

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"time"

	"github.com/tokentape/tokentape/internal/storage"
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

// IsShard reports whether a local or remote directory holds one shard of a run.
// It is an error only if a bucket cannot be asked.
func IsShard(ctx context.Context, dir string) (bool, error) {
	text, err := storage.ReadFile(ctx, storage.Join(dir, RecordFile))
	if err != nil && storage.IsRemote(dir) && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	var record Record
	return DecodeJSON(dir, text, &record) == nil && record.Contract.Output.Shard != nil, nil
}

// Expand puts the shards in a folder in place of that folder.
func Expand(ctx context.Context, names []string) (dirs []string, err error) {
	for _, name := range names {
		shards, err := shardsIn(ctx, Dir(name))
		if err != nil {
			return nil, err
		} else if len(shards) == 0 {
			shards = []string{Dir(name)}
		}
		dirs = append(dirs, shards...)
	}
	return dirs, nil
}

func shardsIn(ctx context.Context, dir string) (shards []string, err error) {
	if isRun, err := storage.Exists(ctx, storage.Join(dir, RecordFile)); isRun || err != nil {
		return nil, err
	}
	runs, err := storage.Folders(ctx, dir, RecordFile)
	if !storage.IsRemote(dir) {
		err = nil // reading it as a run says what is wrong
	}
	for _, one := range runs {
		if is, err := IsShard(ctx, one); err != nil {
			return nil, err
		} else if is {
			shards = append(shards, one)
		}
	}
	return shards, err
}
