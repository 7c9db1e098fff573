package foreign

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tokentape/tokentape/internal/storage/parquetfile"
)

// parquetLines gives the rows of another tool's Parquet file as JSON, one on each line.
type parquetLines struct {
	file   *parquetfile.File
	opened int // of its row groups
	rows   *parquet.GenericReader[map[string]any]
	line   bytes.Buffer
}

// ParquetLines is for [Importer.Read], whose line numbers are then those of the rows.
func ParquetLines(whole *io.SectionReader) (io.Reader, error) {
	file, err := parquetfile.Open(whole)
	return &parquetLines{file: file}, err
}

func (p *parquetLines) Read(into []byte) (n int, err error) {
	defer func() {
		if recover() != nil {
			err = parquetfile.ErrDamaged
		}
	}()
	for p.line.Len() == 0 {
		if err := p.nextRow(); err != nil {
			return 0, err
		}
	}
	return p.line.Read(into)
}

func (p *parquetLines) nextRow() error {
	if p.rows == nil {
		if p.opened == len(p.file.RowGroups()) {
			return io.EOF
		}
		if err := p.file.CheckGroup(p.opened); err != nil {
			return err
		}
		p.rows = parquet.NewGenericRowGroupReader[map[string]any](p.file.RowGroups()[p.opened], p.file.Schema())
		p.opened++
	}
	row := []map[string]any{{}}
	n, err := p.rows.Read(row)
	if err != nil && !errors.Is(err, io.EOF) {
		return parquetfile.IOErrorOr(err, parquetfile.ErrDamaged)
	}
	if n == 0 {
		rows := p.rows
		p.rows = nil
		return rows.Close()
	}
	for _, field := range p.file.Schema().Fields() {
		row[0][field.Name()] = plainValue(field, row[0][field.Name()])
	}
	if err := json.NewEncoder(&p.line).Encode(row[0]); err != nil {
		return fmt.Errorf("%w: a row holds a value that is no number or text", parquetfile.ErrDamaged)
	}
	return nil
}

// unixDay is the Julian day of 1970, by which Spark's old timestamps count.
const unixDay = 2440588

// plainValue writes times as dates, and the NaN by which pandas means nothing as null.
func plainValue(field parquet.Field, value any) any {
	switch v := value.(type) {
	case float64:
		if math.IsNaN(v) {
			return nil
		}
	case float32:
		if math.IsNaN(float64(v)) {
			return nil
		}
	case []byte:
		return string(v)
	case deprecated.Int96:
		return time.Unix((int64(v[2])-unixDay)*86400, int64(v[1])<<32|int64(v[0])).UTC()
	case int64:
		return timeOrNumber(field, v)
	}
	return value
}

// timeOrNumber gives a timestamp column's value as a time.
func timeOrNumber(field parquet.Field, v int64) any {
	if !field.Leaf() || field.Type().LogicalType() == nil {
		return v
	}
	stamp, ok := field.Type().LogicalType().Value.(*format.TimestampType)
	if !ok {
		return v
	}
	switch stamp.Unit.Value.(type) {
	case *format.MilliSeconds:
		return time.UnixMilli(v).UTC()
	case *format.MicroSeconds:
		return time.UnixMicro(v).UTC()
	}
	return time.Unix(0, v).UTC()
}
