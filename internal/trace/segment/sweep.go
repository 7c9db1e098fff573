package segment

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/tokentape/tokentape/format"
)

const (
	firstSweep = time.Second // after the process has said that it is up
	sweepEvery = time.Minute

	// On a full disk, each attempt takes what little room the records have.
	retryAfter = 10 * time.Minute
)

func (s *Store) keepSweeping() {
	timer := time.NewTimer(firstSweep)
	defer timer.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-s.wake:
		case <-timer.C:
		}
		_ = s.sweep() // it has been logged
		if s.transcribed {
			// A collection during a copy counts its buffers as live, and lets
			// the heap grow to twice that long after they are gone.
			debug.FreeOSMemory()
			s.transcribed = false
		}
		timer.Reset(sweepEvery)
	}
}

// sweep seals the open segments that have no writer, and then makes the copies
// that were ordered. It returns the first failure among this Store's own files.
func (s *Store) sweep() error {
	maps.DeleteFunc(s.failed, func(_ name, at time.Time) bool { return time.Since(at) > retryAfter })
	return cmp.Or(
		s.finishEach(func(n name) bool { return n.open && !n.partial }, s.repair),
		s.finishEach(func(n name) bool { return n.partial && !n.open }, s.derive),
	)
}

func (s *Store) finishEach(due func(name) bool, finish func(name) error) error {
	names, first := s.list()
	for _, n := range names {
		if _, failed := s.failed[n]; failed || !due(n) {
			continue
		}
		err := guarded(func() error { return finish(n) })
		if err == nil || errors.Is(err, errTaken) {
			continue
		}
		s.failed[n] = time.Now()
		s.options.Log.Warn("cannot finish a trace file; its JSONL is kept for another try", "file", n.sealed().path(), "error", err)
		if s.owns(n) {
			first = cmp.Or(first, fmt.Errorf("cannot finish %s: %w", n.sealed().path(), err))
		}
	}
	return first
}

// repair seals the whole records of a segment that its writer left open. A zstd
// frame cannot be cut, so they are written anew.
func (s *Store) repair(n name) error {
	left, err := claim(n.path(), 0, s.owns(n) && s.stopped())
	if err != nil {
		return err
	}
	defer left.Close()
	temp, err := os.OpenFile(n.path()+partialMark, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	defer temp.Close()
	records, requests, err := s.transcribe(temp, left, n.encoding)
	if err != nil {
		return err
	}
	if records > 0 {
		if err := s.orderCopies(n); err != nil {
			return err
		}
		if err := publish(temp, n.sealed().path()); err != nil {
			return err
		}
		s.sealed.Add(1)
		s.options.Log.Info("sealed a segment that was left open", "records", requests, "file", n.sealed().path())
	}
	return discard(left)
}

func (s *Store) stopped() bool {
	select {
	case <-s.stop:
		return true
	default:
		return false
	}
}

// orderCopies comes before sealing, so that no crash can lose the order.
func (s *Store) orderCopies(n name) error {
	for _, encoding := range s.copies {
		if encoding == n.encoding {
			continue
		}
		order, err := os.OpenFile(name{stem: n.stem, encoding: encoding, partial: true}.path(), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		_ = order.Close()
	}
	return nil
}

// derive makes a copy that was ordered.
func (s *Store) derive(n name) error {
	var from *name
	for _, encoding := range []format.Encoding{format.Zstd, format.JSONL} {
		segment := name{stem: n.stem, encoding: encoding, open: true}
		if exists(segment.path()) {
			return errTaken
		}
		if exists(segment.sealed().path()) {
			from = new(segment.sealed())
		}
	}
	out, err := claim(n.path(), 0, s.owns(n))
	if err != nil {
		return err
	}
	defer out.Close()
	if from == nil {
		s.options.Log.Warn("a segment was moved or deleted before it could be copied", "file", n.sealed().path())
		return discard(out)
	}
	in, err := os.Open(from.path())
	if err != nil {
		return err
	}
	defer in.Close()
	if err := out.Truncate(0); err != nil {
		return err
	}
	_, requests, err := s.transcribe(out, in, n.encoding)
	if err == nil {
		err = publish(out, n.sealed().path())
	}
	if err != nil {
		_ = out.Truncate(0)
		return err
	}
	s.announce(n.sealed(), requests)
	if !slices.Contains(s.options.Encodings, s.journal) {
		return discard(in)
	}
	return nil
}

// transcribe copies every whole record, one at a time.
func (s *Store) transcribe(to, from *os.File, encoding format.Encoding) (records, requests int, err error) {
	s.transcribed = true
	in, err := format.NewReader(from)
	if err != nil {
		return 0, 0, err
	}
	defer in.Close()
	out, err := format.NewWriter(s.writerTo(to), encoding)
	for err == nil {
		var r *format.Record
		if r, err = in.Read(); errors.Is(err, io.EOF) || errors.Is(err, format.ErrCutShort) && IsOpen(from.Name()) {
			return records, requests, out.Close()
		} else if err != nil {
			break
		}
		if records++; r.Gap == nil {
			requests++
		}
		s.steps.Add(1)
		err = out.Write(r)
	}
	return 0, 0, err
}
