package replay

import (
	"context"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

func (c *Config) stage(ctx context.Context) (*rundir.Staged, error) {
	if c.Staging != nil {
		return rundir.Part(c.Out, c.Staging), nil
	}
	return rundir.Stage(ctx, c.Out, c.Force, c.Log)
}

// outputSize estimates a run's files from a sample of its schedule.
func outputSize(cfg *Config, s *schedule.Schedule) rundir.Size {
	const samples = 1000
	stride := max(1, s.Len()/samples)
	tokens := 0
	// How far a closed loop gets in its time cannot be known, and a guess could refuse a run that fits.
	if cfg.Concurrency == 0 || cfg.Duration == 0 {
		for i := 0; i < s.Len(); i += stride {
			if item := s.Item(i); cfg.Duration == 0 || item.Due <= cfg.Duration {
				tokens += item.OutputTokens * stride
			}
		}
	}
	shards := max(1, cfg.Shards)
	return rundir.Size{
		Runs:         1,
		Requests:     s.Len() * cfg.Repeat / shards,
		OutputTokens: tokens * cfg.Repeat / shards,
		Replies:      cfg.SaveReplies != nil,
		Attachments:  cfg.Attach,
	}
}

// writeRun fills a folder. What cannot be had again comes first.
func writeRun(dir *storage.Folder, record *Result, rows *rowtable.Table, replies []rundir.Reply, attach []string) error {
	if err := rundir.WriteReplies(dir, replies); err != nil {
		return err
	}
	if err := rundir.Write(dir, record, rows); err != nil {
		return err
	}
	if err := report.SaveRun(dir, record, rows); err != nil {
		return err
	}
	readable := attach[:len(record.Contract.Output.Attachments)] // the record warns of the rest
	return rundir.Attach(dir, readable)
}
