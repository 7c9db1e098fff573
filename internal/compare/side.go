package compare

import (
	"fmt"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/run"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// Side is a run, or a recording seen as one.
type Side struct {
	Name    string
	Record  *run.Record
	Rows    []*run.Row
	Replies []run.Reply

	recorded bool
}

// ReadRun opens a run directory.
func ReadRun(path string) (*Side, error) {
	record, rows, err := run.Read(path)
	if err != nil {
		return nil, err
	}
	replies, err := run.ReadReplies(path)
	return &Side{Name: path, Record: record, Rows: rows, Replies: replies}, err
}

// FromTrace presents what the proxy saw as a run. A trace holds no gaps between
// events, so it has TTFT and total latency only.
func FromTrace(name string, plan *workload.Plan) (*Side, error) {
	side := &Side{Name: name, recorded: true}
	contract := run.Contract{Workload: run.Workload{Hash: plan.Hash}}
	var origin time.Duration
	for r := range plan.All() {
		if r.Index == 0 {
			origin = r.Arrival
		}
		seen := r.Recorded
		at := float64(r.Arrival-origin) / float64(time.Millisecond)
		row := &run.Row{
			ID: r.ID, Stream: r.Stream, Result: run.Failed, Error: seen.Outcome,
			Scheduled: at, Sent: &at, TTFT: seen.TTFTMillis, E2E: seen.E2EMillis,
			PromptTokens: seen.Prompt, OutputTokens: seen.Output, CachedTokens: seen.Cached,
			ObservedCache: trace.Marker(seen.Prompt, seen.Cached),
		}
		switch {
		case seen.E2EMillis == nil:
			row.Result, row.Sent = run.Skipped, nil
		case seen.Outcome == trace.OK:
			row.Result, row.Error = run.Completed, ""
			contract.Deployment.Models = append(contract.Deployment.Models, r.Model)
		case seen.Outcome == trace.Cancelled:
			row.Result, row.Error = run.Cancelled, run.ReasonAsRecorded
		}
		side.Rows = append(side.Rows, row)
	}
	slices.Sort(contract.Deployment.Models)
	contract.Deployment.Models = slices.Compact(contract.Deployment.Models)
	if side.Record = run.Evaluate(contract, side.Rows, nil, run.Evidence{}); side.Record.Summary.Completed == 0 {
		return nil, fmt.Errorf("%s holds no latencies, so it cannot be BASE; name a captured trace or a run", name)
	}
	return side, nil
}

func (s *Side) overview() Overview {
	r := s.Record
	return Overview{
		Name: s.Name, Repeats: len(run.ByRepeat(s.Rows)),
		RequestThroughput: r.Summary.RequestThroughput, OutputThroughput: r.Summary.OutputThroughput,
		CachedShare: r.Fidelity.Cache.ObservedShare, Attribution: r.Attribution, Scores: r.Scores,
	}
}
