package format

import (
	"encoding/json"
	"io"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

// A row group is held in memory until it ends, so it is bounded both ways.
const (
	rowGroupRows  = 5000
	rowGroupBytes = zstdWindow
)

// orderedGroup is a parquet.Group that keeps our field order; the plain one
// sorts by name.
type orderedGroup struct {
	parquet.Group
	ordered []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.ordered }

func groupOf(list []field) parquet.Node {
	g := orderedGroup{Group: parquet.Group{}, ordered: make([]parquet.Field, len(list))}
	for _, f := range list {
		// Even required fields: the library gives a column that cannot be null
		// a whole page of memory at once, and our pages are large.
		g.Group[f.name] = parquet.Optional(nodeOf(f))
	}
	for _, column := range g.Group.Fields() {
		g.ordered[indexOf(list, column.Name(), 0)] = column
	}
	return g
}

// nodeOf sticks to plain and dictionary encoding, which every reader has.
func nodeOf(f field) parquet.Node {
	if f.members != nil {
		return groupOf(f.members)
	}
	switch f.in(&Record{Gap: new(Gap), Prefix: new(Prefix)}).(type) {
	case *string:
		if f.unique {
			return parquet.Encoded(parquet.String(), &parquet.Plain)
		}
		return parquet.Encoded(parquet.String(), &parquet.RLEDictionary)
	case *json.RawMessage:
		return parquet.Encoded(parquet.JSON(), &parquet.Plain)
	case *uuid.UUID:
		return parquet.UUID()
	case *micros:
		return parquet.Timestamp(parquet.Microsecond)
	case **float64:
		return parquet.Leaf(parquet.DoubleType)
	case **bool:
		return parquet.Leaf(parquet.BooleanType)
	case *[]uint64:
		return parquet.List(parquet.Uint(64))
	default:
		return parquet.Int(64)
	}
}

// pageCodec is zstd with a window as long as our pages; the library's own stops
// at 8 MiB.
type pageCodec struct {
	compress.Codec
	compressor *zstd.Encoder
}

func (c pageCodec) Encode(dst, src []byte) ([]byte, error) {
	return c.compressor.EncodeAll(src, dst[:0]), nil
}

type parquetEncoder struct {
	out         *parquet.GenericWriter[any]
	row         parquet.Row
	column      int
	rows, bytes int // in the open row group
}

func newParquetEncoder(w io.Writer) (*parquetEncoder, error) {
	compressor, err := newCompressor(nil, true)
	if err != nil {
		return nil, err
	}
	options := []parquet.WriterOption{
		parquet.NewSchema("record", groupOf(fields)),
		parquet.Compression(pageCodec{&parquet.Zstd, compressor}),
		// Pages are compressed apart, so a row group's bodies share one.
		parquet.PageBufferSize(2 * rowGroupBytes),
		// A column has one page in each row group, whose statistics are in the footer.
		parquet.DataPageStatistics(false),
	}
	// Minimum and maximum values would copy bodies into the metadata.
	for _, name := range []string{"body", "reply", "left_out"} {
		options = append(options, parquet.SkipPageBounds(name))
	}
	return &parquetEncoder{out: parquet.NewGenericWriter[any](w, options...)}, nil
}

func (e *parquetEncoder) encode(r *Record) error {
	e.row, e.column = e.row[:0], 0
	e.addFields(r, fields, 0)
	if _, err := e.out.WriteRows([]parquet.Row{e.row}); err != nil {
		return err
	}
	if e.rows++; e.rows < rowGroupRows && e.bytes < rowGroupBytes {
		return nil
	}
	e.rows, e.bytes = 0, 0
	return e.out.Flush()
}

func (e *parquetEncoder) flush() error { return nil }
func (e *parquetEncoder) close() error { return e.out.Close() }

// addFields appends the values of a group. depth is its definition level: how
// many of the optional levels above it are present.
func (e *parquetEncoder) addFields(r *Record, list []field, depth int) {
	for _, f := range list {
		switch {
		case f.members == nil:
			e.addColumn(f.in(r), depth)
		case f.present(r):
			e.addFields(r, f.members, depth+1)
		default:
			for range f.members {
				e.addColumn(nil, depth)
			}
		}
	}
}

func (e *parquetEncoder) addColumn(src any, depth int) {
	if ids, ok := src.(*[]uint64); ok && *ids != nil {
		if len(*ids) == 0 {
			e.add(parquet.NullValue(), 0, depth+1)
		}
		for i, id := range *ids {
			e.add(parquet.Int64Value(int64(id)), min(i, 1), depth+2)
		}
	} else {
		v := valueOf(src)
		if !v.IsNull() {
			depth++
		}
		e.add(v, 0, depth)
	}
	e.column++
}

func (e *parquetEncoder) add(v parquet.Value, repetition, definition int) {
	e.row = append(e.row, v.Level(repetition, definition, e.column))
	if v.Kind() == parquet.ByteArray {
		e.bytes += len(v.ByteArray())
	} else if !v.IsNull() {
		e.bytes += 8
	}
}

func valueOf(src any) parquet.Value {
	switch p := src.(type) {
	case *int:
		return parquet.Int64Value(int64(*p))
	case *micros:
		return parquet.Int64Value(int64(*p))
	case *uuid.UUID:
		return parquet.FixedLenByteArrayValue(p[:])
	case *string:
		if *p != "" {
			return parquet.ByteArrayValue([]byte(*p))
		}
	case *json.RawMessage:
		if len(*p) > 0 {
			return parquet.ByteArrayValue(*p)
		}
	case **int:
		if *p != nil {
			return parquet.Int64Value(int64(**p))
		}
	case **float64:
		if *p != nil {
			return parquet.DoubleValue(**p)
		}
	case **bool:
		if *p != nil {
			return parquet.BooleanValue(**p)
		}
	}
	return parquet.NullValue()
}
