package source

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
	"github.com/tokentape/tokentape/internal/storage/scratch"
)

// A spool keeps records in a temporary file, in an encoding that needs no
// parsing: a body read back is a slice of the bytes read.
type spool struct {
	scratch.File
	record  []byte
	smaller []byte
	windows windows
}

// A record of this size is compressed: a long conversation's is mostly the same keys
// over and over. Its first byte says whether it is.
const worthCompressing = 2 << 10

// write adds a record, and notes its place in an entry.
func (s *spool) write(rec *format.Record, e entry) error {
	s.record = pack(append(s.record[:0], 0), reflect.ValueOf(rec).Elem())
	stored := s.record
	if len(stored) >= worthCompressing {
		s.smaller = slices.Grow(s.smaller[:0], s2.MaxEncodedLen(len(stored)))
		stored = s2.Encode(s.smaller[:cap(s.smaller)], stored) // it begins with the length, which is not 0
	}
	e.SetUint(entryOffset, uint64(s.Size()))
	e.Set(entrySize, len(stored))
	_, err := s.Write(stored)
	return err
}

func (s *spool) read(e entry) (*format.Record, error) {
	b := make([]byte, e.Int(entrySize))
	if offset := int64(e.Uint(entryOffset)); !s.windows.read(&s.File, b, offset) {
		if _, err := s.ReadAt(b, offset); err != nil {
			return nil, err
		}
	}
	if b[0] != 0 {
		var err error
		if b, err = s2.Decode(nil, b); err != nil {
			return nil, fmt.Errorf("reading the working copy of the trace: %w", err)
		}
	}
	rec := new(format.Record)
	unpack(b[1:], reflect.ValueOf(rec).Elem())
	return rec, nil
}

// pack walks the record by reflection, so a new field cannot be forgotten. Each
// value starts with one number: itself, or its length plus one, with 0 for nil.
func pack(b []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			b = pack(b, v.Field(i))
		}
		return b
	case reflect.Array:
		return append(b, v.Bytes()...)
	case reflect.Int, reflect.Int64:
		return binary.AppendUvarint(b, uint64(v.Int()))
	case reflect.Uint64:
		return binary.AppendUvarint(b, v.Uint())
	case reflect.Float64:
		return binary.AppendUvarint(b, math.Float64bits(v.Float()))
	case reflect.String:
		return append(binary.AppendUvarint(b, uint64(v.Len())+1), v.String()...)
	case reflect.Bool:
		if v.Bool() {
			return append(b, 1)
		}
		return append(b, 0)
	case reflect.Pointer:
		if v.IsNil() {
			return append(b, 0)
		}
		return pack(append(b, 1), v.Elem())
	case reflect.Slice:
		if v.IsNil() {
			return append(b, 0)
		}
		b = binary.AppendUvarint(b, uint64(v.Len())+1)
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return append(b, v.Bytes()...)
		}
		for i := range v.Len() {
			b = pack(b, v.Index(i))
		}
		return b
	}
	panic("source: cannot spool a " + v.Type().String())
}

// unpack fills the zero value v from b, and returns the rest of b.
func unpack(b []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			b = unpack(b, v.Field(i))
		}
		return b
	case reflect.Array:
		return b[copy(v.Bytes(), b):]
	}
	n, width := binary.Uvarint(b)
	b = b[width:]
	if n == 0 {
		return b
	}
	length := int(n - 1)
	switch v.Kind() {
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(n))
	case reflect.Uint64:
		v.SetUint(n)
	case reflect.Float64:
		v.SetFloat(math.Float64frombits(n))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(jsonscan.View(b[:length]))
		return b[length:]
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return unpack(b, v.Elem())
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			v.SetBytes(b[:length:length])
			return b[length:]
		}
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			b = unpack(b, v.Index(i))
		}
	}
	return b
}
