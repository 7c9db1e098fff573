package capacity

import (
	"context"
	"iter"
	"path"
	"slices"

	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
)

// Copy publishes a search with its steps, which are in the local or remote
// directory from. The warnings name what that lacks.
func Copy(ctx context.Context, r *Result, from string, to *rundir.Staged) (warnings []string, err error) {
	r.moveTo(to.Name)
	err = to.Publish(ctx, func(dir *storage.Folder) error {
		copied, err := rundir.CopySteps(ctx, from, dir)
		if err != nil {
			return err
		}
		for name, step := range r.named() {
			folder := path.Join(StepsDir, name)
			switch {
			case slices.Contains(copied, path.Join(folder, rundir.RecordFile)):
			case step.isSaved(ctx):
				to.LeaveStep(name) // it may be the only copy
				continue
			default:
				warnings = append(warnings, rundir.NotCopied(from, folder))
				continue
			}
			for _, attachment := range r.Contract.Output.Attachments {
				if file := path.Join(folder, rundir.AttachmentsDir, attachment); name == baselineName && !slices.Contains(copied, file) {
					warnings = append(warnings, rundir.NotCopied(from, file))
				}
			}
		}
		return Save(dir, r)
	})
	return warnings, err
}

// isSaved reports whether the run in the step's directory is this very step.
func (s *Step) isSaved(ctx context.Context) bool {
	record, err := rundir.FetchRecord(ctx, s.Dir)
	return err == nil && record.Summary.Duration == s.Duration && record.Summary.Completed == s.Completed
}

// named yields the baseline and the steps, with the names of their folders.
func (r *Result) named() iter.Seq2[string, *Step] {
	return func(yield func(string, *Step) bool) {
		if r.Baseline != nil && !yield(baselineName, r.Baseline) {
			return
		}
		for i := range r.Steps {
			if !yield(stepName(i+1, r.Steps[i].Repeated), &r.Steps[i]) {
				return
			}
		}
	}
}

func (r *Result) moveTo(dir string) {
	r.Contract.Output.Dir = dir
	for name, step := range r.named() {
		step.Dir = storage.Join(dir, StepsDir, name)
	}
}
