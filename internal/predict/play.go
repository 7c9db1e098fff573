package predict

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// played is one run of the model, evaluated as a replay's rows are.
type played struct {
	Hits
	summary    result.Summary
	objectives *result.Objectives
	demand     fit.Demand
}

// passes is capacity's rule for a step.
func (p *played) passes() bool {
	return p.objectives != nil && p.objectives.Met && !p.summary.QueueGrows
}

// play leaves out the gaps between tokens unless they are asked for, or an objective needs them.
func (t *traffic) play(ctx context.Context, d engine.Deployment, view outlook, gaps bool) (*played, error) {
	d.Primers = t.primers(&d)
	rows, l := rowtable.New(), t.newLedger(&d)
	defer rows.Close()
	sent := make([]bool, len(t.jobAt))
	var prompts, computed, replies []int32
	timing := engine.Timing{Costs: view.costs, Gaps: gaps || slices.ContainsFunc(t.objectives, evaluate.Objective.NeedsGaps)}
	work, err := engine.Run(ctx, &t.jobs, d, timing, func(o *engine.Outcome) {
		job, position := &t.jobs.Jobs[o.Job], int(t.positions[o.Job])
		l.add(o)
		rows.Put(position, t.row(position, job, o))
		sent[position] = true
		prompts, computed, replies = append(prompts, job.Tokens), append(computed, job.Tokens-int32(o.Cached)), append(replies, job.Output)
	})
	if err != nil {
		return nil, err
	}
	for position, wasSent := range sent {
		if wasSent {
			continue
		}
		row := t.Plan.Request(position).Row()
		if t.jobAt[position] != workload.None {
			row.Result, row.Error = result.Skipped, result.ReasonDuration
		}
		rows.Put(position, &row)
	}
	p := &played{Hits: l.hits(), demand: fit.Demand{Work: work, Prompt: usualMost(prompts), Computed: usualMost(computed), Reply: usualMost(replies)}}
	p.summary, p.objectives = evaluate.SummarizeFor(view.objectives, rows)
	return p, rows.Err()
}

func usualMost(lengths []int32) int {
	if len(lengths) == 0 {
		return 0
	}
	slices.Sort(lengths)
	return int(lengths[len(lengths)*95/100])
}

func (t *traffic) row(position int, job *engine.Job, o *engine.Outcome) *result.Row {
	r := t.Plan.Request(position)
	row := r.Row()
	row.Model, row.Replies = cmp.Or(row.Model, r.Model), int(job.Replies)
	row.Scheduled, row.Sent, row.E2E, row.Result = o.Due, new(o.Sent), new(o.End-o.Sent), result.Completed
	if t.jobs.Cap > 0 && !t.jobs.Closed {
		row.Wait = new(o.Sent - o.Due)
	}
	if r.Recorded.Outcome == trace.Cancelled && (o.GaveUp || job.GiveUp == 0) {
		row.Result, row.Error = result.Cancelled, result.ReasonAsRecorded
		return &row
	}
	row.PromptTokens, row.CachedTokens, row.OutputTokens = new(int(job.Tokens)), new(o.Cached), new(int(job.Output)*int(job.Replies))
	row.ObservedCache = trace.Marker(row.PromptTokens, row.CachedTokens)
	if r.API.Pools {
		row.OutputTokens = new(0)
	}
	if !r.Stream {
		return &row
	}
	if row.TTFT = new(o.First - o.Sent); job.Output > 1 {
		row.TPOT = new((o.End - o.First) / float64(job.Output-1))
	}
	if job.Replies == 1 {
		row.Gaps = o.Gaps
		for i, gap := range row.Gaps { // to the microsecond, as a replay has them, which makes them quick to count
			row.Gaps[i] = float32(math.Round(float64(gap)*1000) / 1000)
		}
	}
	return &row
}
