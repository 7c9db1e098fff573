// Package parquetfile opens Parquet that cannot be trusted, in bounded memory.
package parquetfile

import (
	"errors"
	"io"
	"io/fs"

	"github.com/parquet-go/parquet-go"
)

// Magic begins and ends every file.
const Magic = "PAR1"

// ErrDamaged stands for the library's messages, some of which quote values.
var ErrDamaged = errors.New("damaged Parquet data")

var errFooter = errors.New("the Parquet footer is missing or damaged, so no row can be read; use the JSONL copy if there is one")

// File is one whose footer is sound. The library can still panic on its rows.
type File struct {
	*parquet.File
	checker pageChecker
	leaves  []*parquet.Column
}

// Open reads the footer.
func Open(whole *io.SectionReader) (f *File, err error) {
	defer func() {
		if recover() != nil {
			f, err = nil, ErrDamaged
		}
	}()
	f = &File{checker: pageChecker{file: whole}}
	if err := f.checker.checkFooter(); err != nil {
		return nil, err
	}
	if f.File, err = parquet.OpenFile(whole, whole.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true)); err != nil {
		return nil, IOErrorOr(err, errFooter)
	}
	f.leaves = Leaves(f.Root())
	return f, nil
}

// CheckGroup must pass before a row group is read.
func (f *File) CheckGroup(i int) error {
	return f.checker.checkGroup(&f.Metadata().RowGroups[i], f.leaves)
}

// Leaves lists the columns below a node that hold values.
func Leaves(node *parquet.Column) []*parquet.Column {
	if node.Leaf() {
		return []*parquet.Column{node}
	}
	var leaves []*parquet.Column
	for _, child := range node.Columns() {
		leaves = append(leaves, Leaves(child)...)
	}
	return leaves
}

// IOErrorOr passes on a failure of the machine, and replaces any other error.
func IOErrorOr(err, otherwise error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure
	}
	return otherwise
}
