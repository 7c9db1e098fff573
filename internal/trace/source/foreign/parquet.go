package foreign

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"time"
	"unicode/utf8"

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
	out := json.NewEncoder(&p.line)
	out.SetEscapeHTML(false)
	if err := out.Encode(plainValue(p.file.Schema(), row[0])); err != nil {
		return fmt.Errorf("%w: a row holds a value that is no number or text", parquetfile.ErrDamaged)
	}
	return nil
}

// unixDay is the Julian day of 1970, by which Spark's old timestamps count.
const unixDay = 2440588

// plainValue gives a value as a log in JSON would hold it. The node is nil where the schema does not say.
func plainValue(node parquet.Node, value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, inner := range v {
			v[name] = plainValue(fieldOf(node, name), inner)
		}
	case []any:
		for i, inner := range v {
			v[i] = plainValue(nil, inner)
		}
	case float64:
		return finite(v, v)
	case float32:
		return finite(float64(v), v)
	case *big.Float: // a decimal, which as text could have thousands for its three places
		return json.Number(v.Text('f', -1))
	case []byte:
		return plainValue(node, string(v))
	case string:
		// An id in bytes must stay apart from the others.
		if !utf8.ValidString(v) && node != nil && node.Leaf() && !isA[*format.StringType](node) {
			return hex.EncodeToString([]byte(v))
		}
	case deprecated.Int96:
		return time.Unix((int64(v[2])-unixDay)*86400, int64(v[1])<<32|int64(v[0])).UTC().Format(time.RFC3339Nano)
	case int32:
		if isA[*format.DateType](node) {
			return time.Unix(int64(v)*86400, 0).UTC().Format(time.DateOnly)
		}
	case int64:
		return timeOrNumber(node, v)
	}
	return value
}

// finite drops the NaN by which pandas means nothing, and what else JSON has no number for.
func finite(number float64, value any) any {
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return nil
	}
	return value
}

func fieldOf(node parquet.Node, name string) parquet.Node {
	if node == nil || node.Leaf() {
		return nil
	}
	for _, field := range node.Fields() {
		if field.Name() == name {
			return field
		}
	}
	return nil
}

func logicalType(node parquet.Node) any {
	if node == nil || !node.Leaf() || node.Type().LogicalType() == nil {
		return nil
	}
	return node.Type().LogicalType().Value
}

func isA[T any](node parquet.Node) bool {
	_, is := logicalType(node).(T)
	return is
}

// timeOrNumber gives a timestamp column's value as a time. It is text, since JSON's encoder refuses
// the far years that stand for "never".
func timeOrNumber(node parquet.Node, v int64) any {
	stamp, ok := logicalType(node).(*format.TimestampType)
	if !ok {
		return v
	}
	at := time.Unix(0, v)
	switch stamp.Unit.Value.(type) {
	case *format.MilliSeconds:
		at = time.UnixMilli(v)
	case *format.MicroSeconds:
		at = time.UnixMicro(v)
	}
	return at.UTC().Format(time.RFC3339Nano)
}
