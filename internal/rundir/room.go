package rundir

import (
	"fmt"
	"os"

	"github.com/tokentape/tokentape/internal/storage"
)

// What a run takes on disk, rounded up from measured runs.
const (
	bytesPerRun     = 512 << 10 // run.json and the reports
	bytesPerRequest = 512       // its row, in both tables
	bytesPerEvent   = 4         // a gap between streamed tokens
	bytesPerReply   = 256       // in replies.jsonl, besides its text
	bytesPerToken   = 6         // of that text
)

// Size is what is known of some output before it is measured.
type Size struct {
	Runs         int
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
	for _, path := range z.Attachments {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

// CheckRoom refuses output that will not fit beside what it replaces. Call it
// before any load is sent.
func (s *Staged) CheckRoom(size Size) error {
	if s.Name == "" {
		return nil
	}
	dir, advice := s.Name, "make room, or choose another --out"
	if storage.IsRemote(s.Name) {
		dir, advice = os.TempDir(), "they pass through it on their way to the bucket, so make room or set TMPDIR"
	} else if s.replacing {
		advice += "; --force removes the earlier output only once the new is whole"
	}
	free, known := storage.Room(dir)
	need := size.bytes()
	if !known || free >= need {
		return nil
	}
	const mib = 1 << 20
	return s.failed(fmt.Errorf("the results need about %.1f MiB, and the disk of %s has %.1f MiB free; %s",
		float64(need)/mib, dir, float64(free)/mib, advice))
}
