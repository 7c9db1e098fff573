// Package replay sends a trace's requests to a server again, on their recorded
// schedule or another, and measures the replies. Start with [Run]. To replay one
// trace several times, [Load] it first. Package [result] describes the figures.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay/result"
)

// Result is a run's record, which is run.json. It is another name for
// [result.Record], where its fields and methods are explained:
//
//	go doc github.com/tokentape/tokentape/replay/result Record
//	go doc github.com/tokentape/tokentape/replay/result Record.Valid
type Result = result.Record

// Run replays a trace. A run that was carried out returns no error even if it
// is invalid: see [result.Record.Valid]. Cancelling the context while requests are
// being measured ends the run early, and still returns and writes its record. Such
// a run replaces no earlier one in Config.Out: it goes to a new folder there, which
// the record's Contract.Output.Dir names.
func Run(ctx context.Context, cfg Config) (*Result, error) {
	record, rows, err := runWithRows(ctx, cfg)
	defer rows.Close()
	if record == nil || cfg.OnRow == nil {
		return record, err
	}
	for _, row := range rows.All() {
		cfg.OnRow(row)
	}
	return record, cmp.Or(err, rows.Err())
}

func runWithRows(ctx context.Context, cfg Config) (*Result, *rowtable.Table, error) {
	shared, err := cfg.complete(ctx)
	if err != nil {
		return nil, nil, err
	}
	cfg = cfg.withDefaults()
	conn, err := connect(&cfg)
	if err != nil {
		return nil, nil, err
	}
	defer conn.pool.Close()
	if err := rundir.CheckAttachments(cfg.Attach); err != nil {
		return nil, nil, err
	}
	out, err := cfg.stage(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer out.Close()
	selected, err := newSelection(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	defer selected.close()
	if err := out.Check(ctx, outputSize(&selected.cfg, selected.schedule)); err != nil {
		return nil, nil, err
	}

	r := &run{selection: selected, target: &target{connection: conn}, shared: shared, out: out}
	record, rows, err := r.execute(ctx)
	if errors.Is(err, context.Canceled) {
		return nil, nil, fmt.Errorf("stopped before anything was measured: %w", err)
	}
	if err != nil || cfg.Out == "" {
		return record, rows, err
	}
	if r.unfinished || rundir.BrokenOff(record) {
		record.Contract.Output.Dir = out.Unfinished(ctx)
	}
	defer r.log.Follow(func() string { return "writing the results" })()
	return record, rows, out.PublishOrKeep(ctx, func(dir *storage.Folder) error { return writeRun(dir, record, rows, r.replies, cfg.Attach) })
}
