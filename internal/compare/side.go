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
// events, so it has no ITL.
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
			ID: r.ID, Model: r.Model, Class: r.Class, Source: r.Source, Stream: r.Stream || seen.TTFTMillis != nil, Result: result.Failed, Error: seen.Outcome,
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
			if r.Replies == 1 && r.Prompts == 1 { // otherwise the tokens are those of several replies
				row.TPOT = recordedTPOT(seen)
			}
		case seen.Outcome == trace.Cancelled:
			row.Result, row.Error = result.Cancelled, result.ReasonAsRecorded
		}
		side.Rows.Append(row)
	}
	contract.Deployment.Models = slices.Sorted(maps.Keys(models))
	if side.Record = evaluate.Run(contract, side.Rows, nil, evaluate.Evidence{}); side.Record.Summary.Completed == 0 {
		defer side.Rows.Close()
		return nil, cmp.Or(side.Rows.Err(), fmt.Errorf("%s holds no latencies, so it cannot be compared; name a captured trace or a run", name))
	}
	return side, nil
}

// recordedTPOT is nil for a reply that came in one event, whose pace is hidden.
func recordedTPOT(seen workload.Recorded) *float64 {
	if seen.TTFTMillis == nil || seen.Output == nil || *seen.Output < 2 || seen.Events != nil && *seen.Events < 2 {
		return nil
	}
	return new(max(0, *seen.E2EMillis-*seen.TTFTMillis) / float64(*seen.Output-1))
}

// distinct refuses a run, or a trace, that is named twice.
func distinct(a, b *Side) error {
	first, second := a.Record.Contract, b.Record.Contract
	switch {
	case a.recorded && b.recorded && first.Workload.Hash == second.Workload.Hash:
		return fmt.Errorf("%s and %s are the same trace; name two that were captured at different times", a.Name, b.Name)
	case !first.Output.Started.IsZero() && first.Output.Started.Equal(second.Output.Started) && first.Load.Salt == second.Load.Salt:
		return fmt.Errorf("%s and %s are the same run; name the one before the change and the one after", a.Name, b.Name)
	}
	return nil
}

func (s *Side) faithfulness() evaluate.Faithfulness {
	if s.recorded {
		return evaluate.Faithfulness{Faithful: new(true)}
	}
	return evaluate.FaithfulnessOf(s.Record)
}
