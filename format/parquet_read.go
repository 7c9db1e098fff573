package format

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/parquet-go/parquet-go"
	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/tokentape/tokentape/internal/storage/tempfile"
)

// The library's messages are not passed on, since some of them quote values.
var (
	errDamagedParquet = errors.New("damaged Parquet data")
	errFooter         = errors.New("the Parquet footer is missing or damaged, so no row can be read; use the JSONL copy if there is one")
)

type parquetDecoder struct {
	temp    *os.File // holds input that could not seek
	columns []column
	misfit  error // why the schema is unusable; reported once the version is known

	groups  []parquet.RowGroup // those not yet opened
	layouts []parquetformat.RowGroup
	leaves  []*parquet.Column
	checker pageChecker
	rows    parquet.Rows
	left    int64 // rows that it has still to give
	row     [1]parquet.Row
	number  int
}

// newParquetDecoder reads whole, or a copy of stream if whole is nil.
func newParquetDecoder(whole *io.SectionReader, stream io.Reader) (_ *parquetDecoder, err error) {
	d := new(parquetDecoder)
	defer func() {
		if recover() != nil {
			err = errDamagedParquet
		}
		if err != nil {
			_ = d.close()
		}
	}()
	if whole == nil {
		if whole, err = d.copyToTemp(stream); err != nil {
			return nil, fmt.Errorf("copying Parquet to a temporary file: %w", err)
		}
	}
	d.checker.file = whole
	if err := d.checker.checkFooter(); err != nil {
		return nil, err
	}
	file, err := parquet.OpenFile(whole, whole.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, ioErrorOr(err, errFooter)
	}
	var has [coreFields]bool
	for i := range has {
		has[i] = file.Root().Column(fields[i].name) != nil
	}
	if !looksLikeTrace(has) {
		return nil, notTraceError("this Parquet file lacks the columns v, id, kind and arrival")
	}
	d.columns, d.misfit = matchColumns(file.Root())
	d.groups, d.layouts, d.leaves = file.RowGroups(), file.Metadata().RowGroups, leavesOf(file.Root())
	return d, nil
}

func (d *parquetDecoder) copyToTemp(r io.Reader) (_ *io.SectionReader, err error) {
	if d.temp, err = tempfile.New(); err != nil {
		return nil, err
	}
	size, err := io.Copy(d.temp, r)
	return io.NewSectionReader(d.temp, 0, size), err
}

func (d *parquetDecoder) close() error {
	var err error
	if d.rows != nil {
		err = d.rows.Close()
	}
	if d.temp != nil {
		err = errors.Join(err, d.temp.Close())
	}
	return err
}

func (d *parquetDecoder) decode() (*Record, error) {
	d.number++
	row, err := d.nextRow()
	if errors.Is(err, io.EOF) {
		if d.misfit != nil {
			return nil, d.misfit
		}
		return nil, io.EOF
	}
	rec := new(Record)
	if err == nil {
		err = parseRow(rec, d.columns, row)
	}
	switch {
	case rec.V > Version:
		err = checkVersion(rec.V)
	case d.misfit != nil:
		return nil, d.misfit
	case err == nil:
		err = check(rec)
	}
	if err != nil {
		return nil, d.explain(err)
	}
	return rec, nil
}

// explain gives an error its place, and gives up the row group if that is damaged.
func (d *parquetDecoder) explain(cause error) error {
	err := fmt.Errorf("row %d: %w", d.number, cause)
	if _, newer := errors.AsType[versionError](cause); newer || ioErrorOr(cause, nil) != nil {
		return err
	}
	lost := 0
	if errors.Is(cause, errDamagedParquet) {
		lost, d.left = int(min(max(d.left, 0), math.MaxInt32)), 0
		d.number += lost
	}
	return damage{error: err, records: 1 + lost}
}

// nextRow returns a row that is valid until the next call.
func (d *parquetDecoder) nextRow() (_ parquet.Row, err error) {
	defer func() {
		if recover() != nil {
			err = errDamagedParquet
		}
	}()
	for {
		if d.rows == nil {
			if len(d.groups) == 0 {
				return nil, io.EOF
			}
			group, layout := d.groups[0], &d.layouts[0]
			d.groups, d.layouts = d.groups[1:], d.layouts[1:]
			if layout.NumRows == 0 {
				continue
			}
			d.left = layout.NumRows - 1 // after the row that fails, if the check does
			if err := d.checker.checkGroup(layout, d.leaves); err != nil {
				return nil, err
			}
			d.rows, d.left = group.Rows(), layout.NumRows
		}
		if d.left > 0 {
			d.left--
			if n, err := d.rows.ReadRows(d.row[:]); n == 0 || err != nil && !errors.Is(err, io.EOF) {
				return nil, ioErrorOr(err, errDamagedParquet)
			}
			return d.row[0], nil
		}
		rows := d.rows
		d.rows = nil
		if err := rows.Close(); err != nil {
			return nil, ioErrorOr(err, errDamagedParquet)
		}
	}
}

func ioErrorOr(err, otherwise error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure
	}
	return otherwise
}
