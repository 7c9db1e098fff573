package timed

import (
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

// job is a planned request around its own time, and what comes of it.
type job struct {
	*plan.Request
	roster *Roster
	row    result.Row
	body   []byte // built ahead of the deadline where that is possible

	giveRoom func() // that the body took; it may be called twice
}

func (ro *Roster) job(i int) *job {
	request := ro.plan.Request(ro.start + i)
	return &job{Request: request, roster: ro, row: request.Row(), giveRoom: func() {}}
}

func (j *job) place() int    { return j.Position - j.roster.start }
func (j *job) entry() *entry { return &j.roster.entries[j.place()] }

func (j *job) skip(reason string) { j.row.Result, j.row.Error = result.Skipped, reason }

func (j *job) build() (err error) {
	transport.AllowPreemption() // a large image takes long to draw
	j.settleHistory()
	j.body, err = j.Build()
	return err
}

func (j *job) call() server.Call {
	c := server.Call{
		API: j.API, Body: j.body, Phase: server.PhaseMeasure, ID: j.RequestID(), Session: j.SessionID(),
		KeepText: j.Greedy || j.entry().wantsReply, Tokens: j.MostOutput(),
	}
	if len(j.body) >= largeBody {
		c.Again, c.Written = j.Build, j.giveRoom
	}
	if j.Recorded.Outcome != trace.Cancelled {
		return c
	}
	if events := j.Recorded.Events; events != nil && *events > 0 {
		c.CancelAfterEvents = *events
	} else {
		c.CancelAfter = max(j.Duration(), 1)
	}
	return c
}

// record fills in a job's row from its answer.
func (j *job) record(a *server.Answer, start time.Time) {
	row := &j.row
	if a.Shortage != "" && a.Status == 0 {
		j.skip(a.Shortage)
		return
	}
	row.Replies = j.RepliesAsked()
	row.Sent, row.E2E = new(plan.Millis(a.Sent.Sub(start))), new(plan.Millis(a.Elapsed))
	if a.Status != 0 {
		row.Status = new(a.Status)
	}
	switch {
	case a.Shortage != "":
		row.Result, row.Error = result.Cancelled, a.Shortage
	case a.Outcome == trace.OK && j.hollow(a):
		row.Result, row.Error = result.Failed, trace.Empty
	case a.Outcome == trace.OK:
		row.Result = result.Completed
	case a.Outcome == trace.Cancelled:
		row.Result, row.Error = result.Cancelled, result.ReasonAsRecorded
	default:
		row.Result, row.Error = result.Failed, a.Failure()
	}
	row.FinishReason = a.FinishReason
	row.PromptTokens, row.OutputTokens, row.CachedTokens = a.Usage.Prompt, a.Usage.Output, a.Usage.Cached
	row.ObservedCache = trace.Marker(a.Usage.Prompt, a.Usage.Cached)
	if j.Output > 0 {
		row.PlannedOutput = j.Output * j.RepliesAsked()
	}
	j.recordStream(a)
}

// hollow reports whether a reply that was to have a length has no tokens. Without
// a count, a single one may just be invisible.
func (j *job) hollow(a *server.Answer) bool {
	if counted := a.Usage.Output; counted != nil {
		return j.Output > 0 && *counted == 0
	}
	return j.Output > 1 && a.Silent
}

func (j *job) recordStream(a *server.Answer) {
	row := &j.row
	if out := a.Usage.Output; j.Stream && !a.Streamed && out != nil {
		row.Lumped = *out >= api.FewTokens*j.RepliesAsked()
	}
	if a.Events == 0 {
		return
	}
	row.TTFT = new(plan.Millis(a.FirstOutput))
	if a.Answered {
		row.FirstAnswer = new(plan.Millis(a.FirstAnswer))
	}
	if row.Lumped = a.Pace.Lump; row.Lumped {
		return
	}
	if a.Pace.Tokens > 0 {
		row.TPOT, row.TPOTEstimated = new(plan.Millis(a.Pace.Time)/float64(a.Pace.Tokens)), a.Pace.Estimated
	}
	if j.RepliesAsked() == 1 { // interleaved replies have no gaps of their own
		row.Gaps = make([]float32, len(a.Gaps))
		for i, gap := range a.Gaps {
			row.Gaps[i] = float32(plan.Millis(gap))
		}
	}
}

// file puts the job's row in the run's table.
func (j *job) file(rows Rows) {
	e := j.entry()
	e.done, e.wasSent = true, j.row.Sent != nil
	if e.wasSent {
		e.sent, e.ended = *j.row.Sent, *j.row.Sent+*j.row.E2E
		if _, fresh := j.Variant.Fresh[j.ReplyAt]; fresh {
			j.row.History = result.HistoryFresh
		} else if j.ReplyAt > 0 {
			j.row.History = result.HistoryRecorded
		}
	}
	rows.Put(int(e.row), &j.row)
}
