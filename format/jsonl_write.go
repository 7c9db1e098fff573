package format

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"strconv"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
)

type lineEncoder struct {
	out  *bufio.Writer
	line []byte
}

func newLineEncoder(w io.Writer) *lineEncoder {
	return &lineEncoder{out: bufio.NewWriterSize(w, 64<<10)}
}

func (e *lineEncoder) encode(r *Record) error {
	e.line = appendLine(e.line[:0], r)
	_, err := e.out.Write(e.line)
	return err
}

func (e *lineEncoder) flush() error { return e.out.Flush() }
func (e *lineEncoder) close() error { return e.out.Flush() }

func appendLine(b []byte, r *Record) []byte {
	return append(appendObject(b, r, fields), '\n')
}

func appendObject(b []byte, r *Record, list []field) []byte {
	b = append(b, '{')
	for i, f := range list {
		start := len(b)
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(append(b, '"'), f.name...), `":`...)
		b = appendValue(b, r, f)
		if f.added && bytes.HasSuffix(b, []byte(":null")) {
			b = b[:start]
		}
	}
	return append(b, '}')
}

func appendValue(b []byte, r *Record, f field) []byte {
	if f.members != nil {
		if f.present(r) {
			return appendObject(b, r, f.members)
		}
		return append(b, "null"...)
	}
	switch p := f.in(r).(type) {
	case *int:
		return strconv.AppendInt(b, int64(*p), 10)
	case *micros:
		return strconv.AppendInt(b, int64(*p), 10)
	case *uuid.UUID:
		return strconv.AppendQuote(b, p.String())
	case *string:
		if *p != "" {
			return gjson.AppendJSONString(b, *p)
		}
	case **int:
		if *p != nil {
			return strconv.AppendInt(b, int64(**p), 10)
		}
	case **float64:
		if *p != nil {
			return strconv.AppendFloat(b, **p, 'f', -1, 64)
		}
	case **bool:
		if *p != nil {
			return strconv.AppendBool(b, **p)
		}
	case *json.RawMessage:
		if len(*p) > 0 {
			return append(b, *p...)
		}
	case *[]uint64:
		if *p != nil {
			return appendIDs(b, *p)
		}
	}
	return append(b, "null"...)
}

// appendIDs writes decimal strings, because tools that hold numbers as float64
// would round ids above 2^53 and make different blocks equal.
func appendIDs(b []byte, ids []uint64) []byte {
	b = append(b, '[')
	for i, id := range ids {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(strconv.AppendUint(append(b, '"'), id, 10), '"')
	}
	return append(b, ']')
}
