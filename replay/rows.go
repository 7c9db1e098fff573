package replay

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

// newRow holds what is known of an item before it is sent.
func newRow(item *schedule.Item) result.Row {
	recorded := item.Recorded
	return result.Row{
		ID: item.ID, Copy: item.Copy, Pass: item.Pass, Session: item.Session.Index,
		API: item.APIName(), Class: item.Class, Stream: item.Stream, Scheduled: millis(item.Due),
		PlannedPrompt: item.PromptTokens, PlannedOutput: item.OutputTokens * item.Replies,
		OutputEstimated: item.OutputEstimated, Constrained: item.Constrained,
		RecordedPrompt: recorded.Prompt, RecordedOutput: recorded.Output, RecordedCached: recorded.Cached,
		RecordedTTFT: recorded.TTFTMillis, RecordedE2E: recorded.E2EMillis,
	}
}

// record fills in a job's row from its answer.
func (j *job) record(a *server.Answer, start time.Time) {
	row := &j.row
	row.Sent, row.E2E = new(millis(a.Sent.Sub(start))), new(millis(a.Elapsed))
	if a.Status != 0 {
		row.Status = new(a.Status)
	}
	switch a.Outcome {
	case trace.OK:
		row.Result = result.Completed
	case trace.Cancelled:
		row.Result, row.Error = result.Cancelled, result.ReasonAsRecorded
	case trace.HTTPError:
		row.Result, row.Error = result.Failed, cmp.Or(a.ErrorClass, fmt.Sprintf("http_%d", a.Status))
	default:
		row.Result, row.Error = result.Failed, a.Outcome
	}
	row.FinishReason = a.FinishReason
	row.PromptTokens, row.OutputTokens, row.CachedTokens = a.Usage.Prompt, a.Usage.Output, a.Usage.Cached
	row.ObservedCache = trace.Marker(a.Usage.Prompt, a.Usage.Cached)
	if j.output > 0 {
		row.PlannedOutput = j.output * j.replies()
	}

	if a.Events == 0 {
		return
	}
	row.TTFT = new(millis(a.FirstOutput))
	if a.Answered {
		row.FirstAnswer = new(millis(a.FirstAnswer))
	}
	if out := a.Usage.Output; out != nil && *out > j.replies() && a.Events > 1 {
		// Several replies are generated side by side.
		row.TPOT = new(millis(a.LastOutput-a.FirstOutput) / (float64(*out)/float64(j.replies()) - 1))
	}
	if j.replies() == 1 { // interleaved replies have no gaps of their own
		row.Gaps = make([]float32, len(a.Gaps))
		for i, gap := range a.Gaps {
			row.Gaps[i] = float32(millis(gap))
		}
	}
}

// file puts a job's row in the run's table.
func (r *replayer) file(j *job) {
	e := j.entry()
	if e.done, e.wasSent = true, j.row.Sent != nil; e.wasSent {
		e.sent, e.ended = *j.row.Sent, *j.row.Sent+*j.row.E2E
		if _, fresh := j.variant.Fresh[j.ReplyAt]; fresh {
			j.row.History = result.HistoryFresh
		} else if j.ReplyAt > 0 {
			j.row.History = result.HistoryRecorded
		}
	}
	r.rows.Put(int(e.row), &j.row)
}

// fileUnsent gives a row to each request that was skipped as planned, or that
// the run did not reach for some reason. It returns the rosters that count.
func (r *replayer) fileUnsent(rosters []*roster, reason stopReason) []*roster {
	for n, ro := range rosters {
		fellShort := false
		for i := range ro.entries {
			e := &ro.entries[i]
			if e.done || e.foreign() {
				continue
			}
			j := r.job(ro, i)
			if !j.skipped() {
				// An endless run that lasted its time fell short of nothing; one that
				// was stopped, of the pass under way.
				if r.schedule.Endless && reason == result.ReasonDuration {
					r.rows.Truncate(int(e.row))
					return rosters[:n+1]
				}
				j.skip(string(reason))
				fellShort = true
			}
			r.file(j)
		}
		if fellShort {
			r.rows.Truncate(ro.firstRow + ro.rows)
			return rosters[:n+1]
		}
	}
	return rosters
}
