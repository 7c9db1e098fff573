package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// syntaxError is a line that is not a JSON object. It holds the field in which
// the line goes wrong, if that is one of ours.
type syntaxError string

func (e syntaxError) Error() string {
	if e == "" {
		return "not a valid JSON object"
	}
	return fmt.Sprintf("not valid JSON, in or just after field %q", string(e))
}

const maxDepth = 10000

// parseLine decodes a line that has no white space around it.
func parseLine(line []byte) (*Record, error) {
	rec := new(Record)
	if parseAsWritten(rec, jsonscan.View(line)) {
		return rec, check(rec)
	}
	text := string(line)
	if line[0] != '{' || !jsonscan.Valid(text) {
		return nil, locateDamage(line)
	}
	*rec = Record{}
	if err := parseObject(rec, fields, gjson.Parse(text), ""); err != nil {
		// A newer version may have changed any field, and that is the news.
		if v := gjson.Get(text, "v"); v.Type == gjson.Number && v.Num > Version {
			return nil, checkVersion(int(min(v.Num, math.MaxInt32)))
		}
		return nil, err
	}
	return rec, check(rec)
}

// parseAsWritten is the fast path, for a faultless line with the fields in a Writer's
// order. It checks and decodes in one pass, and keeps nothing of the line.
func parseAsWritten(rec *Record, rest string) bool {
	for i := range fields {
		f := &fields[i]
		after, found := strings.CutPrefix(rest, keys[i])
		if !found && f.added {
			continue
		}
		var isNull bool
		if rest, isNull = strings.CutPrefix(after, "null"); !found || isNull && f.required {
			return false
		} else if isNull {
			continue
		}
		end := jsonscan.ValueEnd(rest)
		if end < 0 || rest[0] <= ' ' || !parseWritten(rec, f, rest[:end]) {
			return false
		}
		rest = rest[end:]
	}
	return rest == "}"
}

// keys has what stands before each field's value in such a line.
var keys = func() (keys []string) {
	for _, f := range fields {
		keys = append(keys, `,"`+f.name+`":`)
	}
	keys[0] = "{" + keys[0][1:]
	return keys
}()

func parseWritten(rec *Record, f *field, raw string) bool {
	switch {
	case f.members != nil:
		f.create(rec)
		return raw[0] == '{' && parseObject(rec, f.members, gjson.Parse(raw), "") == nil
	case f.name == "body": // most of a trace, and written without white space
		rec.Body = []byte(raw)
		return utf8.ValidString(raw)
	}
	return parseValue(f.in(rec), gjson.Parse(raw)) == nil
}

func parseObject(rec *Record, list []field, object gjson.Result, parent string) (err error) {
	var seen uint64
	next := 0
	object.ForEach(func(key, value gjson.Result) bool {
		i := indexOf(list, key.Str, next)
		if i < 0 {
			return true
		}
		next = i + 1
		f := list[i]
		if value.Type == gjson.Null {
			return true
		}
		seen |= 1 << i
		switch {
		case f.members == nil:
			if cause := parseValue(f.in(rec), value); cause != nil {
				err = fieldError(parent+f.name, cause)
			}
		case value.IsObject():
			f.create(rec)
			err = parseObject(rec, f.members, value, f.name+".")
		default:
			err = fieldError(f.name, errObject)
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	for i, f := range list {
		if seen&(1<<i) == 0 && f.required {
			return fieldError(parent+f.name, errMissing)
		}
	}
	return nil
}

func parseValue(dst any, v gjson.Result) error {
	switch p := dst.(type) {
	case *string:
		if v.Type != gjson.String {
			return errString
		}
		if !utf8.ValidString(v.Str) {
			return errUTF8
		}
		*p = strings.Clone(v.Str) // a kept name must not keep its line alive
	case *uuid.UUID:
		id, err := uuid.Parse(v.Str)
		if err != nil {
			return errUUID
		}
		*p = id
	case *micros:
		n, ok := parseInteger(v)
		if !ok {
			return errMicros
		}
		*p = micros(n)
	case *int:
		n, ok := parseInteger(v)
		if !ok {
			return errInteger
		}
		*p = int(n)
	case **int:
		*p = new(int)
		return parseValue(*p, v)
	case **float64:
		if v.Type != gjson.Number || !finite(v.Num) {
			return errNumber
		}
		*p = new(v.Num)
	case **bool:
		if !v.IsBool() {
			return errBool
		}
		*p = new(v.Bool())
	case *json.RawMessage:
		if !utf8.ValidString(v.Raw) {
			return errUTF8
		}
		*p = pretty.UglyInPlace([]byte(v.Raw))
	case *[]uint64:
		return parseIDs(p, v)
	}
	return nil
}

// parseInteger also takes 96.0, which is how pandas writes a column with nulls.
func parseInteger(v gjson.Result) (int64, bool) {
	if v.Type != gjson.Number {
		return 0, false
	}
	if n, err := strconv.ParseInt(v.Raw, 10, 64); err == nil {
		return n, true
	}
	return exactInteger(v.Num)
}

func exactInteger(f float64) (int64, bool) {
	return int64(f), f == math.Trunc(f) && math.Abs(f) < 1<<53
}

func parseIDs(dst *[]uint64, list gjson.Result) (err error) {
	if !list.IsArray() {
		return errIDs
	}
	*dst = make([]uint64, 0, strings.Count(list.Raw, ",")+1)
	list.ForEach(func(_, v gjson.Result) bool {
		digits := v.Raw
		if v.Type == gjson.String {
			digits = v.Str
		}
		id, bad := strconv.ParseUint(digits, 10, 64)
		if bad != nil {
			err = errIDs
		}
		*dst = append(*dst, id)
		return err == nil
	})
	return err
}

// locateDamage finds the field in which an invalid line goes wrong. The
// decoder's own message is dropped, because it quotes the input.
func locateDamage(line []byte) syntaxError {
	dec := json.NewDecoder(bytes.NewReader(line))
	if open, err := dec.Token(); err != nil || open != json.Delim('{') {
		return ""
	}
	var last syntaxError
	for {
		key, err := dec.Token()
		name, ok := key.(string)
		if err != nil || !ok {
			return last
		}
		if indexOf(fields, name, 0) >= 0 {
			last = syntaxError(name)
		}
		if dec.Decode(new(json.RawMessage)) != nil {
			return last
		}
	}
}

func coreFieldsIn(line []byte) (has [coreFields]bool) {
	for i := range has {
		has[i] = gjson.GetBytes(line, fields[i].name).Exists()
	}
	return has
}
