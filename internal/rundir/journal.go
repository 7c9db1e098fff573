package rundir

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/storage/filelock"
	"github.com/tokentape/tokentape/replay/result"
)

const (
	// JournalFile holds the rows of a run that is under way, or that died.
	JournalFile = "journal.jsonl"
	// journalParts is the folder that stands for it in a bucket, where nothing can be appended to.
	journalParts = "journal"

	diskInterval = 200 * time.Millisecond
	// maxUnsaved is how many bytes wait for a disk or a store before the journal is given up.
	maxUnsaved = 64 << 20
)

var bucketInterval = 10 * time.Second // tests shorten it

// An Opening is what is known of a run when its clock starts.
type Opening struct {
	Contract   result.Contract   `json:"contract"`
	Objectives []string          `json:"objectives"`
	Requests   int               `json:"requests"` // in all repeats; zero if time alone ends it
	Warnings   []string          `json:"warnings"`
	Invalid    []string          `json:"invalid"`
	Unfaithful []string          `json:"unfaithful"`
	ColdStart  *result.ColdStart `json:"cold_start"`
}

// A journalLine has an opening, or a row with its place in the schedule.
type journalLine struct {
	V       int         `json:"v,omitempty"`
	Opening *Opening    `json:"opening,omitempty"`
	Place   int         `json:"place,omitempty"`
	Row     *result.Row `json:"row,omitempty"`
}

// A Journal saves rows as they finish, so that they outlast the process. It never
// makes a caller wait for the disk. A nil Journal saves nothing.
type Journal struct {
	store journalStore
	log   *progress.Log
	stop  func()

	mu      sync.Mutex
	unsaved bytes.Buffer
	givenUp error
	hasRows bool

	warned bool // the saver's own
}

type journalStore interface {
	append(ctx context.Context, lines []byte) error
	close(remove bool)
}

// Journal returns the output's journal, and starts it if need be. Publishing ends it.
func (s *Staged) Journal(ctx context.Context) *Journal {
	if s.journal != nil || s.Name == "" || s.isPart && storage.IsRemote(s.Name) {
		return s.journal
	}
	var store journalStore = &journalOnDisk{dir: s.Name}
	interval := diskInterval
	switch {
	case s.isPart:
		store = &journalOnDisk{dir: s.staging.Local}
	case storage.IsRemote(s.Name):
		prefix := storage.Join(s.unfinishedName(ctx), journalParts, time.Now().UTC().Format("20060102T150405.000"))
		store, interval = &journalInBucket{prefix: prefix}, bucketInterval
	}
	saving, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var saver sync.WaitGroup
	s.journal = &Journal{store: store, log: s.log, stop: func() { cancel(); saver.Wait() }}
	saver.Go(func() { s.journal.keepSaving(saving, interval) })
	return s.journal
}

// endJournal leaves the journal in place if it is the only copy of some rows, and reports that.
func (s *Staged) endJournal(saved bool) (left bool) {
	j := s.journal
	if j == nil {
		return false
	}
	j.stop()
	keep := !saved && j.hasRows
	if keep {
		j.save(context.Background())
	}
	j.store.close(!keep)
	s.journal = nil
	return keep && j.unsaved.Len() == 0 && j.givenUp == nil
}

// Open notes the start of the run.
func (j *Journal) Open(o Opening) { j.add(journalLine{V: result.Version, Opening: &o}) }

// Put notes a finished row. It is safe for concurrent use.
func (j *Journal) Put(place int, row *result.Row) { j.add(journalLine{Place: place, Row: row}) }

func (j *Journal) add(line journalLine) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.givenUp != nil {
		return
	}
	j.hasRows = j.hasRows || line.Row != nil
	j.givenUp = json.NewEncoder(&j.unsaved).Encode(line)
	if j.unsaved.Len() > maxUnsaved {
		j.givenUp = fmt.Errorf("more than %d MiB are waiting to be written", maxUnsaved>>20)
	}
}

func (j *Journal) keepSaving(ctx context.Context, interval time.Duration) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			j.save(ctx)
		}
	}
}

func (j *Journal) save(ctx context.Context) {
	j.mu.Lock()
	lines, givenUp := bytes.Clone(j.unsaved.Bytes()), j.givenUp
	j.mu.Unlock()
	if givenUp != nil {
		j.warn(givenUp)
	}
	if len(lines) == 0 {
		return
	}
	err := j.store.append(ctx, lines)
	if err == nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.unsaved.Next(len(lines))
	} else if ctx.Err() == nil {
		j.warn(err)
	}
}

func (j *Journal) warn(err error) {
	if !j.warned {
		j.warned = true
		j.log.Printf("warning: rows cannot be saved as they finish, and are lost if the run is killed: %v", err)
	}
}

type journalOnDisk struct {
	dir  string
	file *os.File
	size int64
}

func (d *journalOnDisk) append(_ context.Context, lines []byte) (err error) {
	if d.file == nil {
		if err := os.MkdirAll(d.dir, 0o700); err != nil {
			return err
		}
		if d.file, err = os.OpenFile(storage.Join(d.dir, JournalFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
		_ = filelock.Try(d.file) // tells a reader that the run lives
	}
	if _, err := d.file.WriteAt(lines, d.size); err != nil {
		return err
	}
	d.size += int64(len(lines))
	return nil
}

func (d *journalOnDisk) close(remove bool) {
	if d.file == nil {
		return
	}
	if remove {
		_ = os.Remove(d.file.Name())
	}
	_ = d.file.Close()
}

type journalInBucket struct {
	prefix string
	parts  int
	tried  int // one more than parts while the next may have arrived unconfirmed
}

var partName = regexp.MustCompile(`^\d{8}T\d{6}\.\d{3}-\d{7}\.jsonl$`)

func (b *journalInBucket) part(n int) string { return fmt.Sprintf("%s-%07d.jsonl", b.prefix, n) }

func (b *journalInBucket) append(ctx context.Context, lines []byte) error {
	content := io.NewSectionReader(bytes.NewReader(lines), 0, int64(len(lines)))
	b.tried = b.parts + 1
	if err := (bucket.Upload{URL: b.part(b.parts), Content: content, Replace: true}).Send(ctx); err != nil {
		return err
	}
	b.parts++
	return nil
}

func (b *journalInBucket) close(remove bool) {
	// From the end, and only while that works: what stays is still a run's beginning.
	for n := b.tried - 1; remove && n >= 0; n-- {
		remove = bucket.Remove(context.Background(), b.part(n)) == nil
	}
}
