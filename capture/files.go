package capture

import (
	"cmp"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/trace/segment"
)

// At the disk limit, gap records have the last part of it to themselves, and are
// spaced so that it lasts.
const (
	gapShare    = 32
	gapInterval = 10 * time.Second
)

// A fileSet is a capture's segments, and says what stands for the records that
// they could not take.
type fileSet struct {
	*segment.Store
	dir     string
	spare   int64
	nextGap time.Time
}

func newFileSet(cfg Config) (*fileSet, error) {
	dir, err := cfg.folder()
	if err != nil {
		return nil, err
	}
	store, err := segment.Open(segment.Options{
		Dir: dir, Shipping: bucket.Is(cfg.Out), Encodings: cfg.Encodings, Log: cfg.Logger,
		RotateSize: cfg.RotateSize, RotateEvery: cfg.RotateEvery, MaxDisk: cfg.MaxDisk,
	})
	return &fileSet{Store: store, dir: dir, spare: cfg.MaxDisk / gapShare}, err
}

// store writes a batch in pieces that fit, so that a limit is passed by one
// record at most.
func (s *fileSet) store(batch []*format.Record) (written int, lost []format.Gap, err error) {
	for len(batch) > 0 {
		n := 0
		for room := min(s.Room(s.spare), s.Unfilled()); n < len(batch) && room > 0; n++ {
			room -= int64(storedSize(batch[n]))
		}
		if n == 0 {
			break
		}
		stored, failure := s.Append(batch[:n])
		written, err = written+len(stored), cmp.Or(err, failure)
		for _, r := range batch[:n] {
			if len(stored) > 0 && stored[0] == r {
				stored = stored[1:]
			} else {
				lost = append(lost, gapOfOne(dropWriteError, r.Arrival))
			}
		}
		batch = batch[n:]
	}
	for _, r := range batch {
		lost = append(lost, gapOfOne(dropDiskLimit, r.Arrival))
	}
	return written, lost, err
}

// takesGaps reports whether gap records may be written now.
func (s *fileSet) takesGaps() bool {
	if s.Room(s.spare) > 0 {
		return true
	}
	if s.Room(0) <= 0 || time.Now().Before(s.nextGap) {
		return false
	}
	s.nextGap = time.Now().Add(gapInterval)
	return true
}

// storedSize is about the length of a record's line.
func storedSize(r *format.Record) int { return 1<<10 + len(r.Body) + len(r.Reply) }
