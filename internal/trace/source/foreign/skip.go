package foreign

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
)

// A RowError is damage that Options.SkipBad passes over.
type RowError struct{ error }

// skip counts the lines of a bad row, or returns its error if it is not to be
// passed over.
func (f *File) skip(err error, rows int) error {
	if _, bad := errors.AsType[RowError](err); !bad || !f.options.SkipBad || f.Format == "" && !f.familiar {
		return err
	}
	if f.badInRow++; f.badInRow > maxIdleLines {
		return fmt.Errorf("over %d rows in a row are bad", maxIdleLines)
	}
	f.Skipped.Records += rows
	f.Skipped.First = cmp.Or(f.Skipped.First, err)
	return nil
}

// resume moves on to the next line that begins an object, after the first line of
// what a parser has read and not used. It returns the number of lines passed.
func (l *lines) resume(unused io.Reader) (passed int, err error) {
	rest, _ := io.ReadAll(unused) // it is in memory
	l.again = append(bytes.TrimLeft(rest, " \t\n"), l.again...)
	in := bufio.NewReaderSize(l, 256)
	for {
		_, err := in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		passed++
		next, _ := in.Peek(1)
		if err != nil || len(next) == 0 || next[0] == '{' {
			ahead, _ := in.Peek(in.Buffered())
			l.again = append(bytes.Clone(ahead), l.again...)
			l.rowEnded()
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return passed, err
		}
	}
}
