package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/tokentape/tokentape/internal/api/jsonscan"

	"github.com/tokentape/tokentape/internal/storage/parquetfile"
)

// A column says where the values of one leaf of a file's schema go. Other tools
// reorder, retype and add columns, so leaves are matched by name and each value
// is checked, where the library would convert or drop it silently.
type column struct {
	name  string
	field *field // nil for a column that we do not know

	// Definition levels at which the enclosing object, and the list, are present.
	parent      *field
	parentLevel int
	listLevel   int

	logical parquetformat.LogicalTypeValue
}

// matchColumns returns what it could match even if the schema is unusable.
func matchColumns(root *parquet.Column) ([]column, error) {
	var m matcher
	m.columns = make([]column, len(parquetfile.Leaves(root)))
	m.match(root, fields, nil)
	if len(m.missing) > 0 {
		return m.columns, fmt.Errorf("the Parquet file lacks columns (%s): to blank a column, keep it and fill it with nulls", strings.Join(m.missing, ", "))
	}
	return m.columns, m.err
}

type matcher struct {
	columns []column
	missing []string
	err     error
}

func (m *matcher) match(group *parquet.Column, list []field, parent *field) {
	for i := range list {
		f := &list[i]
		c := column{name: f.name, field: f, parent: parent, parentLevel: group.MaxDefinitionLevel()}
		if parent != nil {
			c.name = parent.name + "." + f.name
		}
		node := group.Column(f.name)
		if node == nil {
			if !f.added {
				m.missing = append(m.missing, c.name)
			}
			continue
		}
		if f.members != nil && !node.Leaf() {
			m.match(node, f.members, f)
			continue
		}
		leaves := parquetfile.Leaves(node)
		isList := len(leaves) == 1 && leaves[0].MaxRepetitionLevel() == 1
		if (!node.Leaf() || node.Repeated()) && (f.name != "ids" || !isList) {
			m.err = fmt.Errorf("column %q must hold plain values, not nested ones (body and reply are JSON strings)", c.name)
			continue
		}
		leaf := leaves[0]
		if leaf.Type().Kind() == parquet.Int96 {
			m.err = fmt.Errorf("column %q holds INT96 timestamps: write the file again with microsecond timestamps", c.name)
			continue
		}
		if logical := leaf.Type().LogicalType(); logical != nil {
			c.logical = logical.Value
		}
		c.listLevel = node.MaxDefinitionLevel()
		m.columns[leaf.Index()] = c
	}
}

// parseRow goes on after an error, so that the version is always known.
func parseRow(rec *Record, columns []column, row parquet.Row) (err error) {
	for index := range columns {
		n := 0
		for n < len(row) && row[n].Column() == index {
			n++
		}
		if n == 0 { // even a null has a value, so this column has run out
			return parquetfile.ErrDamaged
		}
		c := &columns[index]
		if cause := c.parse(rec, row[:n]); cause != nil && err == nil {
			err = fieldError(c.name, cause)
		}
		row = row[n:]
	}
	return err
}

func (c *column) parse(rec *Record, values []parquet.Value) error {
	v := values[0]
	if c.field == nil || v.DefinitionLevel() < c.parentLevel {
		return nil
	}
	if c.parent != nil && !c.parent.present(rec) {
		c.parent.create(rec)
	}
	if c.field.members != nil {
		// Tools give a column of nulls any type they like.
		if v.IsNull() {
			return nil
		}
		return errObject
	}
	dst := c.field.in(rec)
	if ids, ok := dst.(*[]uint64); ok {
		return c.parseIDs(ids, values)
	}
	if !v.IsNull() {
		return c.parseValue(dst, v)
	}
	if c.field.required {
		return errMissing
	}
	return nil
}

func (c *column) parseIDs(dst *[]uint64, values []parquet.Value) error {
	level := values[0].DefinitionLevel()
	if level < c.listLevel {
		return nil
	}
	*dst = make([]uint64, 0, len(values))
	if level == c.listLevel && values[0].IsNull() {
		return nil
	}
	for _, v := range values {
		id, ok := c.integer(v)
		if !ok {
			return errIDs
		}
		*dst = append(*dst, uint64(id))
	}
	return nil
}

func (c *column) parseValue(dst any, v parquet.Value) error {
	switch p := dst.(type) {
	case *string:
		text, err := textOf(v)
		*p = string(text)
		return err
	case *json.RawMessage:
		text, err := textOf(v)
		if err != nil || len(text) == 0 {
			return err
		}
		if !jsonscan.Valid(jsonscan.View(text)) {
			return errJSON
		}
		*p = nilIfNull(bytes.Clone(text))
	case *uuid.UUID:
		err := errUUID
		if v.Kind() == parquet.FixedLenByteArray {
			*p, err = uuid.FromBytes(v.ByteArray())
		} else if v.Kind() == parquet.ByteArray {
			*p, err = uuid.ParseBytes(v.ByteArray())
		}
		if err != nil {
			return errUUID
		}
	case *micros:
		return c.parseTime(p, v)
	case *int:
		n, ok := c.integer(v)
		if !ok {
			return errInteger
		}
		*p = int(n)
	case **int:
		*p = new(int)
		return c.parseValue(*p, v)
	case **float64:
		f, ok := c.number(v)
		if !ok || !finite(f) {
			return errNumber
		}
		*p = &f
	case **bool:
		if v.Kind() != parquet.Boolean {
			return errBool
		}
		*p = new(v.Boolean())
	}
	return nil
}

func textOf(v parquet.Value) ([]byte, error) {
	if v.Kind() != parquet.ByteArray {
		return nil, errString
	}
	if !utf8.Valid(v.ByteArray()) {
		return nil, errUTF8
	}
	return v.ByteArray(), nil
}

func (c *column) parseTime(dst *micros, v parquet.Value) error {
	stamp, ok := c.logical.(*parquetformat.TimestampType)
	if !ok {
		n, ok := c.integer(v)
		if !ok {
			return errors.New("must be a timestamp")
		}
		*dst = micros(n)
		return nil
	}
	*dst = micros(v.Int64())
	switch stamp.Unit.Value.(type) {
	case *parquetformat.MilliSeconds:
		*dst *= 1000
	case *parquetformat.NanoSeconds:
		*dst /= 1000
	}
	return nil
}

// integer takes whole floats too, since pandas turns integers with nulls into
// them. Decimals and dates are stored as integers but mean something else.
func (c *column) integer(v parquet.Value) (int64, bool) {
	if _, plain := c.logical.(*parquetformat.IntType); !plain && c.logical != nil {
		return 0, false
	}
	switch v.Kind() {
	case parquet.Int32:
		return int64(v.Int32()), true
	case parquet.Int64:
		return v.Int64(), true
	case parquet.Double:
		return exactInteger(v.Double())
	}
	return 0, false
}

func (c *column) number(v parquet.Value) (float64, bool) {
	switch v.Kind() {
	case parquet.Double:
		return v.Double(), true
	case parquet.Float:
		return float64(v.Float()), true
	}
	n, ok := c.integer(v)
	return float64(n), ok
}
