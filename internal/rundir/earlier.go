package rundir

import (
	"context"
	"path"
	"regexp"
	"slices"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay/result"
)

// Every search begins with this step.
const baselineRecord = StepsDir + "/baseline/" + RecordFile

// A directory that has one of these is taken.
var claims = []string{RecordFile, ParquetFile, CSVFile, CapacityFile}

func isClaim(file string) bool { return slices.Contains(claims, file) }

var stepFolder = regexp.MustCompile(`^` + StepsDir + `/(baseline|\d+(-\d+)?)/`)

func isInStep(file string) bool { return stepFolder.MatchString(file) }

// inWritingOrder puts run.json and capacity.json last, so that a directory that
// has one is whole. Of two runs with one name, the second stops at its rows.
func inWritingOrder(a, b string) int {
	rank := func(file string) int {
		switch {
		case file == ParquetFile:
			return 0
		case file == RecordFile, file == CapacityFile:
			return 3
		case path.Base(file) == RecordFile: // a step's
			return 2
		}
		return 1
	}
	return rank(a) - rank(b)
}

// earlier lists what must make way for new files: their namesakes, and the rest
// of the run or search that is there. What the user keeps beside that stays.
func (s *Staged) earlier(ctx context.Context, files []string) ([]string, error) {
	if storage.IsRemote(s.Name) && !s.force {
		return nil, nil // whatever has appeared since Stage is another's
	}
	there, err := s.list(ctx, ".", AttachmentsDir)
	if err != nil {
		return nil, err
	}
	going := slices.Clone(files)
	if !s.amends {
		going = slices.Concat(files, claims, []string{RepliesFile}, s.earlierAttachments(ctx))
	}
	stepsGo := !s.amends && (slices.Contains(there, CapacityFile) || slices.ContainsFunc(files, isInStep))
	if stepsGo {
		steps, err := s.list(ctx, StepsDir)
		if err != nil {
			return nil, err
		}
		there = append(there, steps...)
		for _, file := range steps {
			if !isInStep(file) || s.isPlaced(file) || !slices.Contains(steps, stepFolder.FindString(file)+RecordFile) {
				continue
			}
			if !s.force {
				return nil, takenError(s.Name) // by the steps of a search that was cut short
			}
			going = append(going, file)
		}
	}
	earlier := slices.DeleteFunc(there, func(file string) bool { return !slices.Contains(going, file) })
	slices.SortStableFunc(earlier, inWritingOrder)
	return earlier, nil
}

// list returns the paths of the files in some folders of the directory.
func (s *Staged) list(ctx context.Context, folders ...string) (paths []string, err error) {
	for _, folder := range folders {
		dir := s.Name
		if folder != "." {
			dir = storage.Join(dir, folder)
		}
		files, err := storage.Files(ctx, dir, folder == StepsDir)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			paths = append(paths, path.Join(folder, file))
		}
	}
	return paths, nil
}

// earlierAttachments are those that the run in the directory names, if it can be read.
func (s *Staged) earlierAttachments(ctx context.Context) (paths []string) {
	text, err := storage.ReadFile(ctx, storage.Join(s.Name, RecordFile))
	var record result.Record
	if err == nil && DecodeJSON(s.Name, text, &record) == nil {
		for _, name := range record.Contract.Output.Attachments {
			paths = append(paths, AttachmentsDir+"/"+name)
		}
	}
	return paths
}
