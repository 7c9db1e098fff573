package sweep

import (
	"context"
	"math"
	"path"
	"path/filepath"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay/result"
)

// A trial is one finished run or search of a setting.
type trial struct {
	dir    string
	record *result.Record   // of a search, that of the step which its answer rests on
	search *capacity.Result // nil for a run
	alike  *result.Summary  // at the load that every setting is given: a search's first
	met    bool
	score  reading // its goodput or its capacity
}

// A reading is a figure, and what an equal server's run could as well have shown. More is better.
type reading struct{ value, low, high float64 }

// One run cannot show how much the next would differ, so these are judgements.
const (
	latencyLuck = 1.15
	rateLuck    = 1.05
)

func around(value, luck float64) reading { return reading{value, value / luck, value * luck} }

// finished returns nil unless a folder holds a whole run or search of this sweep.
func (s *sweeper) finished(ctx context.Context, out string) (*trial, error) {
	mark := rundir.RecordFile
	if s.Capacity {
		mark = rundir.CapacityFile
	}
	if found, err := storage.Exists(ctx, storage.Join(out, mark)); !found || err != nil || hasFailed(ctx, out) {
		return nil, err
	}
	dir, err := rundir.Fetch(ctx, out)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if s.Capacity {
		return s.searched(ctx, dir, out)
	}
	return s.replayed(dir, out)
}

func (s *sweeper) replayed(dir *storage.Folder, out string) (*trial, error) {
	record, rows, err := rundir.Read(dir)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	if rundir.BrokenOff(record) || !s.folder.owns(record.Contract.Output.Started) {
		return nil, nil
	}
	t := &trial{dir: out, record: record, alike: &record.Summary, met: true, score: around(orZero(record.Summary.RequestThroughput), rateLuck)}
	if record.Objectives == nil {
		return t, nil
	}
	goodput := func(factor float64) float64 {
		var objectives []evaluate.Objective
		for _, text := range s.Search.Replay.SLO {
			o, _ := evaluate.ParseObjective(text) // the dry run has checked it
			objectives = append(objectives, o.Eased(factor))
		}
		return orZero(evaluate.Judge(objectives, rows, record.Summary.Duration).Goodput)
	}
	t.met = record.Objectives.Met
	t.score = reading{orZero(record.Objectives.Goodput), goodput(1/latencyLuck) / rateLuck, goodput(latencyLuck) * rateLuck}
	// A few requests more or less are chance too, where there are few.
	chance := math.Sqrt(t.score.value / max(record.Summary.Duration, 1e-3))
	missed := 1 - orZero(record.Objectives.Attainment)
	t.score.low, t.score.high = t.score.low-chance*math.Sqrt(missed), t.score.high+chance*math.Sqrt(missed)
	return t, rows.Err()
}

func (s *sweeper) searched(ctx context.Context, dir *storage.Folder, out string) (*trial, error) {
	search, err := capacity.Read(dir)
	if err != nil || search.Interrupted || len(search.Steps) == 0 || !s.folder.owns(search.Contract.Output.Started) {
		return nil, err
	}
	t := &trial{dir: out, search: search, met: search.HighestPass != nil, score: around(orZero(search.HighestPass), rateLuck)}
	if t.score.high = math.Inf(1); search.LowestFail != nil && !search.GeneratorLimited {
		t.score.high = *search.LowestFail * rateLuck
	}
	decisive := search.Steps[0]
	for _, step := range search.Steps {
		if step.Load == t.score.value {
			decisive = step
		}
	}
	recordOf := func(step capacity.Step) (*result.Record, error) {
		return rundir.FetchRecord(ctx, storage.Join(out, rundir.StepsDir, path.Base(filepath.ToSlash(step.Dir))))
	}
	first, err := recordOf(search.Steps[0])
	if err != nil {
		return nil, err
	}
	if t.record, err = recordOf(decisive); err != nil {
		return nil, err
	}
	t.alike = &first.Summary
	t.record.Contract.Deployment = search.Contract.Deployment // which has the start-up log's part
	return t, nil
}

// counts reports whether its figures are the server's. A search judges its own steps.
func (t *trial) counts() bool { return t.search != nil || t.record.Valid }

func orZero(v *float64) float64 {
	if v == nil {
		return 0
	}
	return *v
}
