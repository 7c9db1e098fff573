package foreign

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

type place struct {
	line int
	item int // in an array, from 1; a whole file can be on one line
}

// A row is a JSON object or a line of a table. Reading a bad field keeps the
// first error in the outermost row, and returns a zero.
type row struct {
	place
	file   *File
	source gjson.Result // the object, unless it is a line of a table
	names  []string     // folded
	values []gjson.Result
	read   uint64 // a bit for each of the first fields that get has returned

	outer     *row
	within    string // its path from the outermost row
	err       error
	ambiguous bool // the error asks for an option, so the row is not bad
}

func objectRow(f *File, at place, object gjson.Result) *row {
	r := &row{place: at, file: f, source: object}
	if object.IsObject() {
		r.names, r.values = make([]string, 0, 4), make([]gjson.Result, 0, 4)
		object.ForEach(func(name, value gjson.Result) bool {
			r.names, r.values = append(r.names, f.fold(name.Str)), append(r.values, value)
			return len(r.names) <= api.MaxItems
		})
	}
	if len(r.names) > api.MaxItems {
		r.fail("an object %s", overlong)
	}
	return r
}

// fold makes "Request tokens", "request_tokens" and "RequestTokens" one name.
func fold(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			return unicode.ToLower(c)
		}
		return -1
	}, name)
}

// maxFolded is far more names than a format has, and bounds those of a file that has no end of them.
const maxFolded = 256

// fold remembers the names, which every row repeats.
func (f *File) fold(name string) string {
	folded, known := f.folded[name]
	if !known {
		if folded = fold(name); len(f.folded) < maxFolded {
			name, folded = strings.Clone(name), strings.Clone(folded)
			f.folded[name] = folded
		}
	}
	return folded
}

// fail records an error. It must not quote the file, which may hold prompts.
func (r *row) fail(layout string, args ...any) {
	r = r.outermost()
	at := fmt.Sprintf("line %d", r.line)
	if r.item > 0 {
		at += fmt.Sprintf(" (item %d)", r.item)
	}
	if cause := fmt.Sprintf(layout, args...); r.err == nil {
		r.err, r.ambiguous = fmt.Errorf("%s: %s", at, cause), strings.Contains(cause, settleWith)
	}
}

func (r *row) outermost() *row {
	for r.outer != nil {
		r = r.outer
	}
	return r
}

func (r *row) failField(name, cause string) { r.fail("%q %s", r.within+name, cause) }

// settle is the advice for a file that can be read in two ways.
func settle(flag string) string { return settleWith + flag }

const settleWith = "say which with "

func (r *row) has(name string) bool { return slices.Contains(r.names, r.file.fold(name)) }

func (r *row) get(name string) gjson.Result {
	if i := slices.Index(r.names, r.file.fold(name)); i >= 0 && name != "" {
		r.read |= 1 << i
		return r.values[i]
	}
	return gjson.Result{}
}

func (r *row) wasRead(i int) bool { return r.read&(1<<i) != 0 }

// peek is get for a field that may yet be left unread.
func (r *row) peek(name string) gjson.Result {
	defer func(read uint64) { r.read = read }(r.read)
	return r.get(name)
}

// firstGiven returns the first of some names for one thing that has a value, or "".
func (r *row) firstGiven(names ...string) string {
	for _, name := range names {
		if hasValue(r.peek(name)) {
			return name
		}
	}
	return ""
}

func hasValue(v gjson.Result) bool {
	text := cmp.Or(v.Str, v.Raw)
	return v.Type != gjson.Null && text != "" && text != `""` && text != "[]" && text != "{}"
}

// given reports whether a field has a value.
func (r *row) given(name string) bool {
	v := r.get(name)
	return v.Type != gjson.Null && (v.Type != gjson.String || v.Str != "")
}

// need fails unless each field has a value.
func (r *row) need(names ...string) {
	for _, name := range names {
		if !r.given(name) {
			r.failField(name, "is missing, and "+r.file.Format+" rows need it")
		}
	}
}

// label reads a name or an id.
func (r *row) label(name string) string {
	return strings.ToValidUTF8(strings.TrimSpace(r.get(name).String()), "\uFFFD")
}

// json reads a field that databases and tables hold as JSON in a string.
func (r *row) json(name string) gjson.Result {
	v := r.get(name)
	if v.Type == gjson.String && json.Valid([]byte(v.Str)) {
		return gjson.Parse(v.Str)
	}
	return v
}

// object returns a nested row, which has no fields if there is none.
func (r *row) object(name string) *row { return r.nested(name, r.jsonObject(name)) }

func (r *row) jsonObject(name string) gjson.Result {
	v := r.json(name)
	if strings.HasPrefix(v.Str, "{") {
		r.failField(name, "is not valid JSON")
	}
	return v
}

func (r *row) nested(path string, object gjson.Result) *row {
	inner := objectRow(r.file, r.place, object)
	if inner.err != nil {
		r.failField(path, overlong)
	}
	inner.outer, inner.within = r, r.within+path+"."
	return inner
}

// list returns the rows of a nested array.
func (r *row) list(name string) []*row {
	var rows []*row
	for i, value := range r.array(name) {
		rows = append(rows, r.nested(fmt.Sprintf("%s[%d]", name, i), value))
	}
	return rows
}

func (r *row) array(name string) []gjson.Result {
	if v := r.json(name); v.IsArray() {
		return r.items(name, v)
	}
	if r.given(name) {
		r.failField(name, "must be a list")
	}
	return nil
}

// items returns a list's values, unless they are too many.
func (r *row) items(name string, list gjson.Result) (values []gjson.Result) {
	if !list.IsArray() {
		return list.Array() // of that one value
	}
	for value := range jsonscan.Elements(list) {
		if values = append(values, value); len(values) > api.MaxItems {
			r.failField(name, overlong)
			return nil
		}
	}
	return values
}

var overlong = fmt.Sprintf("has more than %d items", api.MaxItems)

// ids reads block ids, which may use all 64 bits.
func (r *row) ids(name string, base int) []uint64 {
	if v := r.get(name); base == 10 && v.Type == gjson.JSON {
		if strings.Count(v.Raw, ",") >= maxTokens {
			r.failField(name, fmt.Sprintf("has more than %d ids", maxTokens))
			return nil
		}
		if ids, ok := plainIDs(v.Raw); ok {
			return ids
		}
	}
	values := r.array(name)
	ids := make([]uint64, len(values))
	for i, v := range values {
		digits := strings.TrimSuffix(cmp.Or(v.Str, v.Raw), ".0")
		id, err := strconv.ParseUint(digits, base, 64)
		if err != nil {
			var signed int64 // as Python's hash gives
			signed, err = strconv.ParseInt(digits, base, 64)
			id = uint64(signed)
		}
		if ids[i] = id; err != nil {
			r.failField(name, "must be a list of 64-bit integers")
			return nil
		}
	}
	return ids
}

// plainIDs reads a list of unsigned decimal numbers, which most of a hash trace is.
func plainIDs(list string) (ids []uint64, ok bool) {
	if len(list) < len("[0]") || list[0] != '[' || list[len(list)-1] != ']' {
		return nil, false
	}
	ids = make([]uint64, 0, strings.Count(list, ",")+1)
	for digits := range strings.SplitSeq(list[1:len(list)-1], ",") {
		id, err := strconv.ParseUint(strings.TrimPrefix(digits, " "), 10, 64)
		if err != nil {
			return nil, false
		}
		ids = append(ids, id)
	}
	return ids, true
}

// maxTokens is what a workload believes of a count.
const maxTokens = 1 << 24

// count reads a number of tokens, or nil if the field has no value.
func (r *row) count(name string) *int {
	if !r.given(name) {
		return nil
	}
	n, err := strconv.ParseFloat(r.number(name, true), 64)
	if err != nil || !(n >= 0 && n <= maxTokens) || n != math.Trunc(n) {
		r.failField(name, "must be a whole number from 0 to "+strconv.Itoa(maxTokens))
		return nil
	}
	return new(int(n))
}

// millis reads a length of time that is written in units of so many milliseconds.
func (r *row) millis(name string, unit float64) *float64 {
	if !r.given(name) {
		return nil
	}
	n, err := strconv.ParseFloat(r.number(name, false), 64)
	if err != nil || !(n >= 0 && n < 1e9) {
		r.failField(name, "must be a length of time, as a number")
		return nil
	}
	return new(math.Round(n*unit*1000) / 1000)
}

var (
	plainNumber = regexp.MustCompile(`^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$`)
	// Its groups are the mark between thousands and the decimal mark.
	groupedNumber = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:([.,' ’\x{a0}\x{202f}])\d{3})+(?:([.,])\d+)?$`)
)

// number returns a field as Go writes numbers, or "" if it is not one.
// Spreadsheets group thousands, and many write a decimal comma.
func (r *row) number(name string, whole bool) string {
	v := r.get(name)
	if v.Type != gjson.String {
		return v.Raw
	}
	r.file.uses(decimalMarkFlag)
	text, mark := strings.TrimSpace(v.Str), &r.file.options.DecimalMark
	if strings.Trim(text, "0123456789") == "" {
		return text
	}
	plain, groups := plainNumber.MatchString(text), groupedNumber.FindStringSubmatch(text)
	if plain && groups != nil { // such as 1.234
		if *mark == "" && (!whole || strings.HasSuffix(text, "000")) {
			r.failField(name, "has a mark before its last three digits, which may be decimals or thousands; "+settle("--decimal-mark point|comma"))
		}
		plain = *mark == groups[1]
	}
	switch {
	case plain:
		if i := strings.IndexAny(text, ".,"); i >= 0 {
			*mark = cmp.Or(*mark, text[i:i+1])
		}
	case groups != nil && groups[1] != groups[2]:
		*mark = cmp.Or(*mark, groups[2], map[string]string{".": ",", ",": "."}[groups[1]])
		text = strings.ReplaceAll(text, groups[1], "")
	default:
		return ""
	}
	return strings.Replace(text, ",", ".", 1)
}
