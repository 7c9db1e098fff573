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
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
	"github.com/tokentape/tokentape/internal/storage/textfile"
)

const (
	maxRowBytes  = 256 << 20
	maxIdleLines = 1 << 22 // without the end of a row
	maxDepth     = 10000   // encoding/json's
)

// lines hands out text at most a line at a time, with plain line ends and no
// byte-order marks. A parser that reads from it is therefore always at line.
type lines struct {
	in     *bufio.Reader
	line   int
	inside bool
	isJSON bool
	remark bool   // this line is a comment or a Markdown fence, and reads as blank
	inRow  int    // bytes since the last row ended
	rowEnd int    // the line at which it did
	again  []byte // handed back by resume
}

func (l *lines) rowEnded() { l.inRow, l.rowEnd = 0, l.line }

func (l *lines) Read(p []byte) (int, error) {
	if len(l.again) > 0 {
		n := copy(p, l.again)
		l.again = l.again[n:]
		return n, nil
	}
	if _, err := l.in.Peek(1); err != nil || len(p) == 0 {
		return 0, err
	}
	if l.inRow > maxRowBytes || l.line-l.rowEnd > maxIdleLines {
		return 0, fmt.Errorf("a row is over %d MiB or %d lines", maxRowBytes>>20, maxIdleLines)
	}
	if !l.inside {
		l.line, l.inside = l.line+1, true
		if head, _ := l.in.Peek(len(textfile.Mark)); string(head) == textfile.Mark {
			_, _ = l.in.Discard(len(head))
		}
		head, err := l.in.Peek(1)
		if err != nil {
			return 0, err
		}
		l.remark = l.isJSON && strings.IndexByte("#/`", head[0]) >= 0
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
	if l.remark {
		copy(p, bytes.Repeat([]byte(" "), n))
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
	case errors.As(err, &syntax) && strings.Contains(err.Error(), "exceeded max depth"):
		return RowError{fmt.Errorf("line %d: JSON is nested over 10000 deep", l.line)}
	case errors.As(err, &syntax) && rowStart < l.line:
		return RowError{fmt.Errorf("line %d: not valid JSON, in the row that begins at line %d", l.line, rowStart)}
	case errors.As(err, &syntax):
		return RowError{fmt.Errorf("line %d: not valid JSON", l.line)}
	case errors.As(err, &table):
		return RowError{fmt.Errorf("line %d: a quotation mark is out of place or not closed", rowStart)}
	}
	return fmt.Errorf("line %d: %w", l.line, err)
}

var (
	preamble      = regexp.MustCompile("^(?:[\\s\uFEFF]|[#/`][^\r\n]*)*")
	ownField      = regexp.MustCompile(`"kind"\s*:\s*"(?:request|gap)"`)
	familiarField = regexp.MustCompile(`"(?:hash_ids|input_length|conversations|custom_id|startTime|call_type|prompt|messages|text_input|resourceSpans|span_id|start_time|turns|output_length)"\s*:|"dynamo\.`)
)

func eachRow(r io.Reader, f *File, visit func(*row) error) error {
	const size = 64 << 10
	in := bufio.NewReaderSize(textfile.NewReader(r), size)
	head, _ := in.Peek(4096) // the decoder repeats an error, so none is lost here
	switch head = head[len(preamble.Find(head)):]; {
	case bytes.HasPrefix(head, []byte("PAR1")), bytes.HasPrefix(head, []byte(`{"v":`)):
		return ErrUnknown // our own
	case bytes.HasPrefix(head, []byte("{")), bytes.HasPrefix(head, []byte("[")):
		f.familiar = familiarField.Match(head) && !ownField.Match(head) || f.options.Columns != nil
		return eachObject(&lines{in: in, isJSON: true}, f, visit)
	case f.options.Columns == nil && rowAfterBadLine(in):
		f.familiar = true
		return eachObject(&lines{in: in, isJSON: true}, f, visit)
	default:
		return eachTableRow(&lines{in: in}, f, visit)
	}
}

// rowAfterBadLine tells JSON lines whose first is cut, as by tail -c, or is something else.
func rowAfterBadLine(in *bufio.Reader) bool {
	head, _ := in.Peek(in.Size())
	_, rest, _ := bytes.Cut(head, []byte("\n"))
	second, _, _ := bytes.Cut(rest, []byte("\n"))
	return bytes.HasPrefix(second, []byte(`{"`)) && (familiarField.Match(second) || ownField.Match(second))
}

// eachObject reads objects, one a line or indented, and arrays of them.
func eachObject(text *lines, f *File, visit func(*row) error) error {
	for {
		in := json.NewDecoder(text)
		err := decodeObjects(in, text, f, visit)
		if err == nil {
			return nil
		}
		if err := f.skip(err, 0); err != nil {
			return err
		}
		passed, err := text.resume(in.Buffered())
		if f.Skipped.Records += passed; err != nil {
			return text.explain(err, text.line)
		}
	}
}

func decodeObjects(in *json.Decoder, text *lines, f *File, visit func(*row) error) error {
	var raw json.RawMessage
	next := func(item int) error {
		start := text.line
		if item > 0 {
			start = math.MaxInt // still at the comma before it
		}
		if err := in.Decode(&raw); err != nil {
			return text.explain(err, start)
		}
		text.rowEnded()
		at := place{text.line - bytes.Count(raw, []byte("\n")), item}
		return unwrap(objectRow(f, at, gjson.ParseBytes(raw)), visit)
	}
	for {
		if err := plainLines(in, text, f, visit); err != nil {
			return err
		}
		if !in.More() {
			break
		}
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

// plainLines reads the lines at hand for as long as each is one whole object, at a
// fraction of the decoder's cost. All else is left to the decoder, errors included.
func plainLines(in *json.Decoder, text *lines, f *File, visit func(*row) error) error {
	if rest, _ := io.ReadAll(io.LimitReader(in.Buffered(), 2)); text.inside || len(text.again) > 0 || string(rest) != "\n" {
		return nil
	}
	for {
		ahead, _ := text.in.Peek(text.in.Buffered())
		line, _, whole := bytes.Cut(ahead, []byte("\n"))
		object := bytes.TrimSuffix(line, []byte("\r"))
		if !whole || !bytes.HasPrefix(object, []byte("{")) || bytes.IndexByte(object, '\r') >= 0 || jsonscan.DeeperThan(object, maxDepth) || !gjson.ValidBytes(object) {
			return nil
		}
		parsed := gjson.ParseBytes(object)
		_, _ = text.in.Discard(len(line) + 1)
		text.line, text.remark = text.line+1, false
		text.rowEnded()
		if err := unwrap(objectRow(f, place{line: text.line}, parsed), visit); err != nil {
			return err
		}
	}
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
