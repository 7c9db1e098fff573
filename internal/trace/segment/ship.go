package segment

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tokentape/tokentape/format"
)

// Backlog describes the sealed files in the folder.
type Backlog struct {
	Files, Bytes int64
	Oldest       time.Time // when the first of them was last written; zero without one
}

// Backlog is as of a second ago at most, and never waits for the disk.
func (s *Store) Backlog() Backlog { return s.usage.Load().backlog }

// Ship offers each sealed file to send, under a key such as date=2030-01-31/NAME,
// and deletes those that it took. It stops at the first failure, and next time
// begins after that file, so that a refused one holds up no other. It belongs to
// one goroutine, and still works after Close.
func (s *Store) Ship(send func(key string, file *os.File) error) error {
	names, err := s.list()
	names = slices.DeleteFunc(names, func(n name) bool { return n != n.sealed() })
	if len(names) > 0 {
		defer s.measure()
	}
	maps.DeleteFunc(s.shipped, func(n name, _ bool) bool { return !slices.Contains(names, n) })
	next := slices.Index(names, s.refused) + 1
	for _, n := range slices.Concat(names[next:], names[:next]) {
		if err := guarded(func() error { return s.ship(n, send) }); err != nil && !errors.Is(err, errTaken) {
			s.refused = n
			return err
		}
	}
	return err
}

func (s *Store) ship(n name, send func(string, *os.File) error) error {
	parquet := name{stem: n.stem, encoding: format.Parquet}
	if n != parquet && !slices.Contains(s.options.Encodings, n.encoding) && (n.needed() || exists(parquet.path())) {
		return nil // it is only there to be copied
	}
	file, err := claim(n.path(), 0, true) // without locks, replicas may both send it
	if err != nil {
		return err
	}
	defer file.Close()
	if !s.shipped[n] {
		if err := send(n.key(), file); err != nil {
			return err
		}
		s.shipped[n] = true
	}
	if n.needed() {
		return nil
	}
	return discard(file)
}

// needed reports whether a segment is still being sealed or copied. The checks
// follow the order of that work, so that it cannot slip between two of them.
func (n name) needed() bool {
	for _, unfinished := range []name{{open: true}, {partial: true}} {
		for encoding := range extensions {
			if unfinished.stem, unfinished.encoding = n.stem, encoding; exists(unfinished.path()) {
				return true
			}
		}
	}
	return false
}

// key has the form of partition that DuckDB and Spark read as a column.
func (n name) key() string {
	base := filepath.Base(n.path())
	return fmt.Sprintf("date=%s-%s-%s/%s", base[:4], base[4:6], base[6:8], base)
}

// overnight reports whether a segment would stray into the next day's partition.
func overnight(began, now time.Time) bool {
	const day = 24 * time.Hour
	return !began.Truncate(day).Equal(now.Truncate(day))
}
