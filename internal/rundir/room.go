package rundir

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/tokentape/tokentape/internal/storage"
)

// What a run takes on disk, rounded up from measured runs.
const (
	bytesPerRun     = 512 << 10 // run.json and the reports
	bytesPerRequest = 1280      // its row, in both tables and in the journal
	bytesPerEvent   = 11        // a gap between streamed tokens, likewise
	bytesPerReply   = 256       // in replies.jsonl, besides its text
	bytesPerToken   = 6         // of that text
)

// Size is what is known of some output before it is measured.
type Size struct {
	Runs         int // more than one are the steps of a search
	Requests     int // of all the runs, like OutputTokens
	OutputTokens int
	Replies      bool // are saved
	Attachments  []string
}

func (z Size) bytes() int64 {
	total := int64(z.Runs)*bytesPerRun + int64(z.Requests)*bytesPerRequest + int64(z.OutputTokens)*bytesPerEvent
	if z.Replies {
		total += int64(z.Requests)*bytesPerReply + int64(z.OutputTokens)*bytesPerToken
	}
	for _, file := range z.Attachments {
		if info, err := os.Stat(file); err == nil {
			total += info.Size()
		}
	}
	return total
}

// Check refuses output that will not fit beside what it replaces, or could not
// take its place. Call it before any load is sent.
func (s *Staged) Check(ctx context.Context, size Size) error {
	if s.Name == "" {
		return nil
	}
	if err := s.checkRoom(size); err != nil || s.isPart || storage.IsRemote(s.Name) {
		return err
	}
	return s.checkFolders(ctx, size)
}

func (s *Staged) checkRoom(size Size) error {
	dir, advice := s.Name, "make room, or choose another --out"
	if storage.IsRemote(s.Name) {
		dir, advice = os.TempDir(), "they pass through it on their way to the bucket, so make room or set TMPDIR"
	} else if s.replacing {
		advice += "; --force removes the earlier output only once the new is whole"
	}
	disk := dir
	if s.isPart && !storage.IsRemote(s.Name) {
		disk = s.staging.Local
	}
	if missing := missingFolders(disk); len(missing) > 0 {
		disk = filepath.Dir(missing[len(missing)-1])
	}
	free, known := storage.Room(disk)
	need := size.bytes()
	if !known || free >= need {
		return nil
	}
	const mib = 1 << 20
	return fmt.Errorf("the results need about %.1f MiB, and the disk of %s has %.1f MiB free; %s",
		float64(need)/mib, dir, float64(free)/mib, advice)
}

// checkFolders tries each folder below the directory that a file will enter or leave.
func (s *Staged) checkFolders(ctx context.Context, size Size) error {
	var coming []string
	if size.Runs > 1 {
		coming = []string{baselineRecord}
	} else if len(size.Attachments) > 0 {
		coming = []string{AttachmentsDir + "/" + filepath.Base(size.Attachments[0])}
	}
	going, err := s.earlier(ctx, coming)
	if err != nil {
		return err
	}
	folders := map[string]bool{}
	for _, file := range slices.Concat(coming, going) {
		for below := path.Dir(file); below != "."; below = path.Dir(below) {
			folders[filepath.Join(s.Name, below)] = true
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		if _, err := os.Lstat(folder); err != nil {
			continue // it will be made in one that is tried
		}
		if err := storage.CheckFolder(folder); err != nil {
			return err
		}
	}
	return nil
}
