package rundir

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/server/startlog"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/textfile"
	"github.com/tokentape/tokentape/replay/result"
)

// AttachmentsDir holds the files that the user asked to keep with a run.
const AttachmentsDir = "attachments"

// maxScoresFile is far above any results file of lm-evaluation-harness, and a server's start.
const maxScoresFile = 16 << 20

// CheckAttachments makes sure, before a run, that Attach will work after it.
func CheckAttachments(paths []string) error {
	var names []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("--attach %s is not a file; check the path", path)
		}
		f, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("--attach: %w", err)
		}
		_ = f.Close()
		if slices.Contains(names, info.Name()) {
			return fmt.Errorf("two files for --attach are named %s; rename one", info.Name())
		}
		names = append(names, info.Name())
	}
	return nil
}

// Attachments is what some files tell.
type Attachments struct {
	Names  []string
	Scores []result.Score
	Start  *startlog.Start // of the last that is a server's log
}

// ReadAttachments reads files, up to the first that cannot be read.
func ReadAttachments(paths []string) (found Attachments, err error) {
	for _, path := range paths {
		head, err := readHead(path)
		if err != nil {
			return found, err
		}
		found.Names = append(found.Names, filepath.Base(path))
		found.Scores = append(found.Scores, readScores(head)...)
		found.Start = cmp.Or(startlog.Read(string(textfile.Decode(head))), found.Start)
	}
	return found, nil
}

func readHead(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxScoresFile))
}

// Attach copies files, as they are, into a run's folder.
func Attach(dir *storage.Folder, paths []string) error {
	for _, path := range paths {
		if err := CopyFile(context.Background(), path, dir, AttachmentsDir+"/"+filepath.Base(path)); err != nil {
			return err
		}
	}
	return nil
}

// attachmentsIn returns the paths, below a run, of those that it has, and the names
// of the rest. Logs are often deleted before a run is passed on.
func attachmentsIn(dir *storage.Folder, record *result.Record) (paths, missing []string) {
	for _, name := range record.Contract.Output.Attachments {
		if path := AttachmentsDir + "/" + filepath.Base(name); dir.HasRegular(path) {
			paths = append(paths, path)
		} else {
			missing = append(missing, name)
		}
	}
	return paths, missing
}

// Lacking returns a warning for each attachment that a copy of a run will lack.
func Lacking(run *storage.Folder, record *result.Record) (warnings []string) {
	_, missing := attachmentsIn(run, record)
	for _, name := range missing {
		warnings = append(warnings, NotCopied(run.Name, AttachmentsDir+"/"+name))
	}
	return warnings
}

// NotCopied is the warning that a directory does not have a file or a step that it names.
func NotCopied(dir, below string) string {
	return fmt.Sprintf("%q is missing from %s, or is a link, so the new folder lacks it", below, dir)
}

// readScores reads {"results": {TASK: {"METRIC,FILTER": 0.5, "METRIC_stderr,FILTER": 0.01}}}.
// Python writes NaN and Infinity, so the file need not be strict JSON.
func readScores(text []byte) (scores []result.Score) {
	text = bytes.TrimSpace(textfile.Decode(text))
	results := gjson.GetBytes(text, "results")
	if !bytes.HasPrefix(text, []byte("{")) || !results.IsObject() {
		return nil
	}
	finite := func(v gjson.Result) bool {
		return v.Type == gjson.Number && !math.IsNaN(v.Num) && !math.IsInf(v.Num, 0)
	}
	results.ForEach(func(task, metrics gjson.Result) bool {
		all := metrics.Map()
		metrics.ForEach(func(key, value gjson.Result) bool {
			metric, filter, filtered := strings.Cut(key.Str, ",")
			if !metrics.IsObject() || !finite(value) || strings.HasSuffix(metric, "_stderr") || metric == "sample_len" || metric == "samples" {
				return true
			}
			score, errorKey := result.Score{Task: task.Str, Metric: metric, Value: value.Num}, metric+"_stderr"
			if filtered {
				errorKey += "," + filter
			}
			if filtered && filter != "none" {
				score.Metric += " (" + filter + ")"
			}
			if stderr := all[errorKey]; finite(stderr) {
				score.StandardError = &stderr.Num
			}
			scores = append(scores, score)
			return true
		})
		return true
	})
	return scores
}
