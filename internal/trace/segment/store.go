package segment

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/format"
)

// Options describe a Store. Only Dir is required.
type Options struct {
	Dir         string
	Encodings   []format.Encoding // zstd and Parquet by default
	RotateSize  int64             // 256 MiB by default
	RotateEvery time.Duration     // an hour by default
	MaxDisk     int64             // what Room counts down from
	Shipping    bool              // for Ship: no segment spans two days, and Backlog is kept fresh
	Log         *slog.Logger
}

// A Store writes segments. Append, Unfilled, Ended, Rotate, SealRequests, FreeReserve and Close belong
// to one goroutine; the rest are safe from any.
type Store struct {
	// Wrap, if set before the first Append, stands between a writer and its file.
	Wrap func(path string, w io.Writer) io.Writer

	options Options
	journal format.Encoding   // of open segments
	copies  []format.Encoding // made from sealed ones
	id      string
	number  int
	open    *openSegment // nil until there is something to write
	reserve *os.File

	appended, sealed, steps atomic.Int64
	usage                   atomic.Pointer[usage]
	failed                  map[name]time.Time // the sweeper's own
	transcribed             bool               // the sweeper's own
	shipped                 map[name]bool      // Ship's own: sent, and still needed here
	refused                 name               // Ship's own

	sealing, background sync.WaitGroup
	wake, stop          chan struct{}
}

type openSegment struct {
	name
	file              *os.File
	writer            *format.Writer
	began             time.Time
	offset, flushedTo int64 // in Store.appended, and in the file
	requests          int
}

// Open checks that the folder is writable, and starts to finish what earlier
// captures left there.
func Open(o Options) (*Store, error) {
	if len(o.Encodings) == 0 {
		o.Encodings = []format.Encoding{format.Zstd, format.Parquet}
	}
	o.RotateSize, o.RotateEvery, o.Log = cmp.Or(o.RotateSize, 256<<20), cmp.Or(o.RotateEvery, time.Hour), cmp.Or(o.Log, slog.Default())
	var id [6]byte
	_, _ = rand.Read(id[:]) // cannot fail
	s := &Store{
		options: o, journal: format.Zstd, id: fmt.Sprintf("%x", id), failed: map[name]time.Time{}, shipped: map[name]bool{},
		wake: make(chan struct{}, 1), stop: make(chan struct{}),
	}
	if slices.Contains(o.Encodings, format.JSONL) {
		s.journal = format.JSONL
	}
	for _, encoding := range o.Encodings {
		if extensions[encoding] == "" {
			return nil, fmt.Errorf("unknown trace encoding %d", encoding)
		}
		if encoding != s.journal {
			s.copies = append(s.copies, encoding)
		}
	}
	if err := s.makeReserve(); err != nil {
		return nil, &fs.PathError{Op: "cannot write traces to", Path: o.Dir, Err: cmp.Or(errors.Unwrap(err), err)}
	}
	s.usage.Store(new(usage))
	s.measure()
	s.background.Go(s.keepMeasuring)
	s.background.Go(s.keepSweeping)
	return s, nil
}

// Append writes and flushes a batch, and returns the records that it took. After
// a failure of the file it has taken none, and the next batch begins a new one.
// A record that is refused by itself is left out, and gives an error too.
func (s *Store) Append(batch []*format.Record) (stored []*format.Record, err error) {
	defer s.steps.Add(1)
	// Writes to a deleted file would succeed, and be lost without a word.
	if o := s.open; o != nil && !exists(o.path()) {
		s.sealing.Go(func() {
			s.options.Log.Warn("the open segment was moved or deleted; beginning a new one", "records", o.requests, "file", o.path())
		})
		s.abandon()
	}
	var refusal error
	err = guarded(func() error {
		if s.open == nil {
			if err := s.begin(); err != nil {
				return err
			}
		}
		for _, r := range batch {
			if err := s.open.writer.Write(r); err != nil {
				refusal = err
			} else {
				stored = append(stored, r)
			}
		}
		return s.open.writer.Flush()
	})
	if err != nil {
		s.abandon()
		return nil, err
	}
	s.open.flushedTo = s.appended.Load() - s.open.offset
	for _, r := range stored {
		if r.Gap == nil {
			s.open.requests++
		}
	}
	s.Rotate()
	return stored, refusal
}

func (s *Store) begin() error {
	now := time.Now()
	s.number++
	stem := fmt.Sprintf("%s-%s-%06d", now.UTC().Format("20060102T150405Z"), s.id, s.number)
	n := name{stem: filepath.Join(s.options.Dir, stem), encoding: s.journal, open: true}
	if err := os.MkdirAll(s.options.Dir, 0o700); err != nil {
		return err
	}
	file, err := claim(n.path(), os.O_CREATE|os.O_EXCL, true)
	if errors.Is(err, errTaken) { // a sweep met it before it was locked
		return s.begin()
	} else if err != nil {
		return err
	}
	s.open = &openSegment{name: n, file: file, began: now, offset: s.appended.Load()}
	s.open.writer, err = format.NewWriter(countingWriter{s.writerTo(file), &s.appended}, s.journal)
	return err
}

func (s *Store) writerTo(f *os.File) io.Writer {
	if s.Wrap == nil {
		return f
	}
	return s.Wrap(f.Name(), f)
}

func (s *Store) owns(n name) bool { return strings.Contains(filepath.Base(n.stem), s.id) }

// abandon cuts off what was written in part, and leaves the rest to a sweep.
func (s *Store) abandon() {
	o := s.open
	if o == nil {
		return
	}
	s.open = nil
	_ = o.file.Truncate(o.flushedTo)
	_ = o.file.Close()
	if o.flushedTo == 0 {
		_ = os.Remove(o.path())
	}
}

// Unfilled is how much more the open segment takes before it is sealed.
func (s *Store) Unfilled() int64 {
	if s.open == nil {
		return s.options.RotateSize
	}
	return s.options.RotateSize - s.open.flushedTo
}

// Rotate seals the open segment if it is large or old enough.
func (s *Store) Rotate() {
	o, now := s.open, time.Now()
	if o != nil && (s.Unfilled() <= 0 || now.Sub(o.began) >= s.options.RotateEvery || s.options.Shipping && overnight(o.began, now)) {
		s.seal()
	}
}

// SealRequests seals the open segment now, unless it holds only gaps.
func (s *Store) SealRequests() {
	if s.open != nil && s.open.requests > 0 {
		s.seal()
	}
}

// seal does not wait for the sync, which can take longer than records may.
func (s *Store) seal() {
	o := s.open
	if guarded(o.writer.Close) != nil {
		s.abandon()
		return
	}
	s.open = nil
	s.sealing.Go(func() {
		err := s.orderCopies(o.name)
		if err == nil {
			err = publish(o.file, o.sealed().path())
		}
		_ = o.file.Close()
		if err == nil { // or else the sweep tries again, and reports it
			s.sealed.Add(1)
			s.announce(o.sealed(), o.requests)
		}
		select {
		case s.wake <- struct{}{}:
		default:
		}
	})
}

func (s *Store) announce(n name, requests int) {
	s.steps.Add(1)
	if slices.Contains(s.options.Encodings, n.encoding) {
		s.options.Log.Info("wrote trace", "records", requests, "file", n.path())
	}
}

// Ended counts the segments that take no more records, whether sealed or given up.
func (s *Store) Ended() int {
	if s.open != nil {
		return s.number - 1
	}
	return s.number
}

// Sealed counts the segments that this Store has sealed.
func (s *Store) Sealed() int64 { return s.sealed.Load() }

// Progress grows for as long as the Store gets work done.
func (s *Store) Progress() int64 { return s.steps.Load() }

// Close seals the open segment and makes the copies that are due. It is an error
// if one of this Store's own files is left unfinished.
func (s *Store) Close() error {
	s.FreeReserve()
	if s.open != nil {
		s.seal()
	}
	s.sealing.Wait()
	close(s.stop)
	s.background.Wait()
	clear(s.failed)
	err := s.sweep()
	s.measure()
	return err
}
