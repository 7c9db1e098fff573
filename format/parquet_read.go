package format

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/parquet-go/parquet-go"

	"github.com/tokentape/tokentape/internal/storage/parquetfile"
	"github.com/tokentape/tokentape/internal/storage/tempfile"
)

type parquetDecoder struct {
	temp    *os.File // holds input that could not seek
	columns []column
	misfit  error // why the schema is unusable; reported once the version is known

	file   *parquetfile.File
	opened int // of its row groups
	rows   parquet.Rows
	left   int64 // rows that it has still to give
	row    [1]parquet.Row
	number int
}

// newParquetDecoder reads whole, or a copy of stream if whole is nil.
func newParquetDecoder(whole *io.SectionReader, stream io.Reader) (_ *parquetDecoder, err error) {
	d := new(parquetDecoder)
	defer func() {
		if recover() != nil {
			err = parquetfile.ErrDamaged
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
	file, err := parquetfile.Open(whole)
	if err != nil {
		return nil, err
	}
	var has [coreFields]bool
	for i := range has {
		has[i] = file.Root().Column(fields[i].name) != nil
	}
	if !looksLikeTrace(has) {
		return nil, notTraceError("this Parquet file lacks the columns v, id, kind and arrival")
	}
	d.columns, d.misfit = matchColumns(file.Root())
	d.file = file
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
	if _, newer := errors.AsType[versionError](cause); newer || parquetfile.IOErrorOr(cause, nil) != nil {
		return err
	}
	lost := 0
	if errors.Is(cause, parquetfile.ErrDamaged) {
		lost, d.left = int(min(max(d.left, 0), math.MaxInt32)), 0
		d.number += lost
	}
	return damage{error: err, records: 1 + lost}
}

// nextRow returns a row that is valid until the next call.
func (d *parquetDecoder) nextRow() (_ parquet.Row, err error) {
	defer func() {
		if recover() != nil {
			err = parquetfile.ErrDamaged
		}
	}()
	for {
		if d.rows == nil {
			if d.opened == len(d.file.RowGroups()) {
				return nil, io.EOF
			}
			group, layout := d.file.RowGroups()[d.opened], &d.file.Metadata().RowGroups[d.opened]
			d.opened++
			if layout.NumRows == 0 {
				continue
			}
			d.left = layout.NumRows - 1 // after the row that fails, if the check does
			if err := d.file.CheckGroup(d.opened - 1); err != nil {
				return nil, err
			}
			d.rows, d.left = group.Rows(), layout.NumRows
		}
		if d.left > 0 {
			d.left--
			if n, err := d.rows.ReadRows(d.row[:]); n == 0 || err != nil && !errors.Is(err, io.EOF) {
				return nil, parquetfile.IOErrorOr(err, parquetfile.ErrDamaged)
			}
			return d.row[0], nil
		}
		rows := d.rows
		d.rows = nil
		if err := rows.Close(); err != nil {
			return nil, parquetfile.IOErrorOr(err, parquetfile.ErrDamaged)
		}
	}
}
