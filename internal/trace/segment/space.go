package segment

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/tokentape/tokentape/internal/storage/tempfile"
)

const reserveBytes = 64 << 10

// makeReserve holds some of the disk in a file without a name, which even a
// crash frees. It also shows that the folder is writable.
func (s *Store) makeReserve() (err error) {
	if err := os.MkdirAll(s.options.Dir, 0o700); err != nil {
		return err
	}
	if s.reserve, err = tempfile.In(s.options.Dir); err != nil {
		return err
	}
	// Random, for disks that compress. A full disk is no reason not to start.
	_, _ = io.CopyN(s.reserve, rand.Reader, reserveBytes)
	return nil
}

// FreeReserve makes room on a full disk for a last few records.
func (s *Store) FreeReserve() {
	if s.reserve != nil {
		_ = s.reserve.Close()
		s.reserve = nil
	}
}

// usage is what the folder's segments took at one moment.
type usage struct {
	bytes    int64
	promised int64 // to copies that are not yet made
	appended int64 // by this Store until then
	backlog  Backlog
}

// Bytes is about the size of all segments in the folder, whoever wrote them.
func (s *Store) Bytes() int64 {
	u := s.usage.Load()
	return u.bytes + s.appended.Load() - u.appended
}

// Room is how much more can be appended before the segments, with the copies
// still to be made, leave less than spare bytes under MaxDisk.
func (s *Store) Room(spare int64) int64 {
	if s.options.MaxDisk == 0 {
		return math.MaxInt64
	}
	u := s.usage.Load()
	return (s.options.MaxDisk-spare-u.bytes-u.promised)/int64(1+len(s.copies)) - (s.appended.Load() - u.appended)
}

func (s *Store) keepMeasuring() {
	interval := 10 * time.Second
	if s.options.MaxDisk > 0 || s.options.Shipping {
		interval = time.Second
	}
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-tick.C:
			s.measure()
		}
	}
}

// measure keeps the last figure if files move under it again and again.
func (s *Store) measure() {
	for range 3 {
		if u, ok := s.scan(); ok {
			s.usage.Store(&u)
			return
		}
	}
}

// scan takes a copy to be as large as its segment.
func (s *Store) scan() (u usage, ok bool) {
	u.appended = s.appended.Load()
	names, err := s.list()
	if err != nil {
		return u, false
	}
	sizes := make(map[name]int64, len(names))
	for _, n := range names {
		info, err := os.Lstat(n.path())
		if err != nil {
			return u, false
		}
		sizes[n] = info.Size()
		u.bytes += info.Size()
		if b := &u.backlog; n == n.sealed() {
			if b.Files, b.Bytes = b.Files+1, b.Bytes+info.Size(); b.Files == 1 || info.ModTime().Before(b.Oldest) {
				b.Oldest = info.ModTime()
			}
		}
	}
	for n, size := range sizes {
		switch {
		case n.open && !n.partial:
			u.promised += size * int64(len(s.copies))
		case n.partial:
			u.promised += max(0, sizes[name{stem: n.stem, encoding: s.journal}]-size)
		}
	}
	return u, true
}

// list returns the segments' files, oldest first. No other file is ever touched.
func (s *Store) list() (names []name, err error) {
	entries, err := os.ReadDir(s.options.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if n, ok := parseName(filepath.Join(s.options.Dir, e.Name())); ok && e.Type().IsRegular() {
			names = append(names, n)
		}
	}
	return names, err
}
