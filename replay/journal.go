package replay

import (
	"context"
	"time"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

// journaledRows saves each row that has been sent, in case the process dies.
type journaledRows struct {
	*rowtable.Table
	journal *rundir.Journal
}

func (j journaledRows) Put(i int, row *result.Row) {
	j.Table.Put(i, row)
	if row.Sent != nil {
		j.journal.Put(i, row)
	}
}

// openJournal comes just before the clock starts.
func (r *run) openJournal(ctx context.Context, requests int) journaledRows {
	rows := journaledRows{r.rows, r.out.Journal(ctx)}
	if rows.journal == nil || r.plan.Repeat > 0 {
		return rows
	}
	o := rundir.Opening{
		Contract: r.contract(), Objectives: r.cfg.SLO, ColdStart: r.target.coldStart,
		Warnings: r.warnings, Invalid: r.evidence.Invalid, Unfaithful: r.evidence.Unfaithful,
	}
	o.Contract.Output.Started = time.Now().UTC()
	if r.cfg.Duration == 0 {
		o.Requests = requests * r.cfg.Repeat
	}
	if r.shared != nil {
		o.Contract, o.Objectives = r.shardContract(o.Contract), nil
		o.Contract.Output.Shard.Watched = 0
	}
	rows.journal.Open(o)
	return rows
}
