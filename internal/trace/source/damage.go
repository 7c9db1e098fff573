package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tokentape/tokentape/format"
)

// unreadable is a fault in a file's content, as opposed to one of the machine.
type unreadable struct{ error }

func (e unreadable) Unwrap() error { return e.error }

func asUnreadable(err error) error {
	if _, failed := errors.AsType[*fs.PathError](err); failed || err == nil {
		return err
	}
	return unreadable{err}
}

func (l *loader) reportSkipped(in input, s format.Skipped) {
	var parts []string
	switch {
	case s.Records == 1:
		parts = append(parts, "1 bad record")
	case s.Records > 1:
		parts = append(parts, fmt.Sprintf("%d bad records", s.Records))
	}
	if s.Bytes > 0 {
		parts = append(parts, fmt.Sprintf("%d bytes of zstd data with an unknown number of records (those just before may be altered)", s.Bytes))
	}
	if s.First != nil {
		l.damaged = true
		l.warn("%s: skipped %s; the first cause: %v", in.name(), cmp.Or(strings.Join(parts, " and "), "some damage"), s.First)
	}
}
