package foreign

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tokentape/tokentape/format"
)

const (
	maxRowBytes   = 256 << 20
	maxTitleLines = 30
	byteOrderMark = "\uFEFF"
)

// lines hands out text at most a line at a time, with plain line ends and no
// byte-order marks. A parser that reads from it is therefore always at line.
type lines struct {
	in     *bufio.Reader
	line   int
	inside bool
	inRow  int // bytes since the last row ended
}

func (l *lines) Read(p []byte) (int, error) {
	if _, err := l.in.Peek(1); err != nil || len(p) == 0 {
		return 0, err
	}
	if l.inRow > maxRowBytes {
		return 0, fmt.Errorf("a row is over %d MiB", maxRowBytes>>20)
	}
	if !l.inside {
		l.line, l.inside = l.line+1, true
		if head, _ := l.in.Peek(len(byteOrderMark)); string(head) == byteOrderMark {
			_, _ = l.in.Discard(len(head))
			return l.Read(p)
		}
	}
	chunk, _ := l.in.Peek(min(len(p), l.in.Buffered()))
	if end := bytes.IndexAny(chunk, "\r\n"); end >= 0 {
		chunk, l.inside = chunk[:end+1], false
	}
	n := copy(p, chunk)
	_, _ = l.in.Discard(n)
	if l.inRow += n; p[n-1] == '\r' {
		p[n-1] = '\n'
		if next, _ := l.in.Peek(1); string(next) == "\n" {
			_, _ = l.in.Discard(1)
		}
	}
	return n, nil
}

// explain names the line of a parser's error, whose own text could quote a prompt.
func (l *lines) explain(err error, rowStart int) error {
	var syntax *json.SyntaxError
	var table *csv.ParseError
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("%w at line %d", format.ErrCutShort, l.line)
	case errors.As(err, &syntax) && rowStart < l.line:
		return fmt.Errorf("line %d: not valid JSON, in the row that begins at line %d", l.line, rowStart)
	case errors.As(err, &syntax):
		return fmt.Errorf("line %d: not valid JSON", l.line)
	case errors.As(err, &table):
		return fmt.Errorf("line %d: a quotation mark is out of place or not closed", rowStart)
	}
	return fmt.Errorf("line %d: %w", l.line, err)
}

// lasting repeats a reader's first error, which a Peek would use up.
type lasting struct {
	r   io.Reader
	err error
}

func (l *lasting) Read(p []byte) (n int, err error) {
	if l.err == nil {
		n, l.err = l.r.Read(p)
	}
	return n, l.err
}

func eachRow(r io.Reader, f *File, visit func(*row) error) error {
	const size = 64 << 10
	in := bufio.NewReaderSize(&lasting{r: r}, size)
	head, _ := in.Peek(2)
	if string(head) == "\xff\xfe" || string(head) == "\xfe\xff" {
		utf16 := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
		in = bufio.NewReaderSize(transform.NewReader(in, utf16.NewDecoder()), size)
	}
	head, _ = in.Peek(512)
	switch head = bytes.TrimLeft(head, byteOrderMark+" \t\r\n"); {
	case bytes.HasPrefix(head, []byte("PAR1")), bytes.HasPrefix(head, []byte(`{"v":`)):
		return ErrUnknown // our own
	case bytes.HasPrefix(head, []byte("{")), bytes.HasPrefix(head, []byte("[")):
		return eachObject(&lines{in: in}, f, visit)
	default:
		return eachTableRow(&lines{in: in}, f, visit)
	}
}

// eachObject reads objects, one a line or indented, and arrays of them.
func eachObject(text *lines, f *File, visit func(*row) error) error {
	in := json.NewDecoder(text)
	var raw json.RawMessage
	next := func(item int) error {
		start := text.line
		if item > 0 {
			start = math.MaxInt // still at the comma before it
		}
		if err := in.Decode(&raw); err != nil {
			return text.explain(err, start)
		}
		text.inRow = 0
		at := place{text.line - bytes.Count(raw, []byte("\n")), item}
		return unwrap(objectRow(f, at, gjson.ParseBytes(raw)), visit)
	}
	for in.More() {
		if peek(in) != '[' {
			if err := next(0); err != nil {
				return err
			}
			continue
		}
		_, _ = in.Token()
		for item := 1; in.More(); item++ {
			if err := next(item); err != nil {
				return err
			}
		}
		if _, err := in.Token(); err != nil {
			return text.explain(err, text.line)
		}
	}
	if _, err := in.Token(); !errors.Is(err, io.EOF) {
		return text.explain(err, text.line)
	}
	return nil
}

// peek returns the byte that More has just found.
func peek(in *json.Decoder) byte {
	rest := bufio.NewReaderSize(in.Buffered(), 16)
	for {
		if b, err := rest.ReadByte(); err != nil || b > ' ' {
			return b
		}
	}
}

// unwrap opens the pages that an HTTP API, such as LiteLLM's, returns.
func unwrap(r *row, visit func(*row) error) error {
	if !r.get("data").IsArray() || recognise(r) != nil {
		return visit(r)
	}
	for i, value := range r.get("data").Array() {
		if err := visit(objectRow(r.file, place{r.line, i + 1}, value)); err != nil {
			return err
		}
	}
	return nil
}

func eachTableRow(text *lines, f *File, visit func(*row) error) error {
	in := bufio.NewReader(text)
	names, separator, err := findHeader(in, f)
	if err != nil {
		return err
	}
	if separator == ',' && f.options.DecimalMark == "" {
		f.options.DecimalMark = "."
	}
	for i, name := range names {
		if name != "" && slices.Index(names, name) != i {
			return fmt.Errorf("line %d: two columns have the same name; remove one", text.line)
		}
	}
	table := newTable(in, separator)
	for empty := true; ; empty = false {
		start := text.line + 1
		cells, err := table.Read()
		switch {
		case errors.Is(err, io.EOF) && empty:
			return errors.New("it has a header and no rows")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return text.explain(err, start)
		}
		text.inRow = 0
		r := &row{file: f, place: place{line: text.line}, names: names, values: make([]gjson.Result, len(names))}
		filled, header := 0, true // files that were joined repeat it
		for i, cell := range cells {
			if cell = strings.TrimSpace(cell); cell == "" {
				continue
			}
			if filled++; i >= len(names) {
				return fmt.Errorf("line %d: the row has more cells than the header has names; is a separator in a cell without quotation marks?", text.line)
			}
			r.values[i], header = gjson.Result{Type: gjson.String, Str: cell}, header && fold(cell) == names[i]
		}
		if header || filled == 1 && strings.HasPrefix(cells[0], "#") {
			continue
		}
		if err := visit(r); err != nil {
			return err
		}
	}
}

func newTable(in io.Reader, separator rune) *csv.Reader {
	table := csv.NewReader(in)
	table.Comma, table.FieldsPerRecord, table.ReuseRecord, table.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return table
}

// findHeader passes over titles to the first line that names a format's columns.
func findHeader(in *bufio.Reader, f *File) (names []string, separator rune, err error) {
	for range maxTitleLines {
		line, err := in.ReadSlice('\n')
		for _, separator := range ",;\t|" {
			names, _ := newTable(bytes.NewReader(line), separator).Read()
			for i, name := range names {
				names[i] = fold(name)
			}
			if len(names) > 1 && recognise(&row{file: f, names: names, values: make([]gjson.Result, len(names))}) != nil {
				return names, separator, nil
			}
		}
		if err != nil {
			break
		}
	}
	return nil, 0, ErrUnknown
}
