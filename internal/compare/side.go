package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// Side is a run, or a recording seen as one. Its maker closes Rows.
type Side struct {
	Name    string
	Record  *result.Record
	Rows    *rowtable.Table
	Replies []rundir.Reply

	recorded bool
}

// ReadRun opens a run directory.
func ReadRun(dir *storage.Folder) (*Side, error) {
	record, rows, err := rundir.Read(dir)
	if err != nil {
		return nil, err
	}
	replies, err := rundir.ReadReplies(dir)
	if err != nil {
		rows.Close()
		return nil, err
	}
	return &Side{Name: dir.Name, Record: record, Rows: rows, Replies: replies}, nil
}

// FromTrace presents what the proxy saw as a run. A trace holds no gaps between
// events, so it has TTFT and total latency only.
func FromTrace(name string, loaded *workload.Workload) (*Side, error) {
	side := &Side{Name: name, Rows: rowtable.New(), recorded: true}
	contract := result.Contract{Workload: result.Workload{Hash: loaded.Hash}}
	models := map[string]bool{}
	var origin time.Duration
	for r := range loaded.All() {
		if r.Index == 0 {
			origin = r.Arrival
		}
		seen := r.Recorded
		at := float64(r.Arrival-origin) / float64(time.Millisecond)
		row := &result.Row{
			ID: r.ID, Stream: r.Stream, Result: result.Failed, Error: seen.Outcome,
			Scheduled: at, Sent: &at, TTFT: seen.TTFTMillis, E2E: seen.E2EMillis,
			PromptTokens: seen.Prompt, OutputTokens: seen.Output, CachedTokens: seen.Cached,
			ObservedCache: trace.Marker(seen.Prompt, seen.Cached),
		}
		switch {
		case seen.E2EMillis == nil:
			row.Result, row.Sent = result.Skipped, nil
		case seen.Outcome == trace.OK:
			row.Result, row.Error = result.Completed, ""
			models[r.Model] = true
		case seen.Outcome == trace.Cancelled:
			row.Result, row.Error = result.Cancelled, result.ReasonAsRecorded
		}
		side.Rows.Append(row)
	}
	contract.Deployment.Models = slices.Sorted(maps.Keys(models))
	if side.Record = evaluate.Run(contract, side.Rows, nil, evaluate.Evidence{}); side.Record.Summary.Completed == 0 {
		defer side.Rows.Close()
		return nil, cmp.Or(side.Rows.Err(), fmt.Errorf("%s holds no latencies, so it cannot be BASE; name a captured trace or a run", name))
	}
	return side, nil
}

func (s *Side) overview() Overview {
	r := s.Record
	return Overview{
		Name: s.Name, Repeats: s.Rows.Repeats(),
		RequestThroughput: r.Summary.RequestThroughput, OutputThroughput: r.Summary.OutputThroughput,
		CachedShare: r.Fidelity.Cache.ObservedShare, Attribution: r.Attribution, Scores: r.Scores,
	}
}

func (s *Side) faithfulness() evaluate.Faithfulness {
	if s.recorded {
		return evaluate.Faithfulness{Faithful: new(true)}
	}
	return evaluate.FaithfulnessOf(s.Record)
}
