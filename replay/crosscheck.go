package replay

import (
	"context"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/crosscheck"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// checkCounts weighs a repeat's cached counts, and holds them against the recording's.
func (r *run) checkCounts(ctx context.Context, outcome *timed.Outcome, firstRow int) {
	basis := &r.evidence.Basis
	prober := func(row *result.Row) server.Prober {
		return server.Prober{Client: r.target.client, API: api.ByName(row.API), Model: server.Model{Name: row.Model}}
	}
	target := crosscheck.Target{
		BlockSize:  r.target.BlockSize,
		Overclaims: func(row *result.Row) bool { return prober(row).Overclaims(ctx, row.PlannedPrompt) },
		HasBlocks:  func(row *result.Row, size int) bool { return prober(row).HasBlocks(ctx, size, row.PlannedPrompt) },
	}
	r.warn(target.Weigh(basis, r.rows, firstRow)...)

	if r.recording == nil {
		first, last := r.workload.Len(), 0
		for item := range r.schedule.All() {
			first, last = min(first, item.Index), max(last, item.Index)
		}
		r.recording = crosscheck.Study(r.workload, r.sizing, first, last)
	}
	scale := r.cfg.ScaleLengths
	run := crosscheck.Run{
		Options: r.plan.Options, BlockSize: max(basis.BlockSize, r.target.Block()),
		Scaled: scale != 0 && scale != 1, RecordedHistory: r.cfg.History == asRecorded, OneAtATime: r.cfg.Concurrency == 1 && r.shared == nil,
	}
	cursor := r.rows.Cursor(rowtable.WithoutGaps)
	for sent := range outcome.InSentOrder {
		if sent.Row == workload.None {
			continue
		}
		if row := cursor.Row(sent.Row); row != nil {
			r.recording.Check(basis, run, sent.Request, row)
		}
	}
}
