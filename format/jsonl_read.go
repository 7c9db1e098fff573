package format

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

// lineDecoder splits JSONL into lines and tells a torn tail from damage.
type lineDecoder struct {
	source  io.Reader
	release func()
	limit   int // bytes a line

	in      *bufio.Reader
	long    []byte // a line that outgrew in's buffer
	line    int
	started bool  // a record has been read, so this is a trace
	end     error // why the input stopped
}

func newZstdDecoder(r io.Reader) (*lineDecoder, error) {
	z, err := newDecompressor(r)
	if err != nil {
		return nil, err
	}
	return &lineDecoder{source: z, release: z.Close, limit: maxRecordBytes}, nil
}

func (d *lineDecoder) close() error {
	if d.release != nil {
		d.release()
	}
	return nil
}

// start undoes UTF-16, which is what Windows PowerShell's > writes.
func (d *lineDecoder) start() {
	const size = 256 << 10
	d.in = bufio.NewReaderSize(d.source, size)
	head, err := d.in.Peek(2)
	if err != nil {
		d.end = err
	}
	if string(head) == "\xff\xfe" || string(head) == "\xfe\xff" {
		utf16 := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
		d.in = bufio.NewReaderSize(transform.NewReader(d.in, utf16.NewDecoder()), size)
	} else if err != nil {
		d.long = bytes.Clone(head)
	}
}

func (d *lineDecoder) decode() (*Record, error) {
	for d.end == nil {
		line := d.nextLine()
		if errors.Is(d.end, errTooLarge) {
			break
		}
		// Concatenated files can have a mark before any line.
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark)))
		if len(line) == 0 {
			continue
		}
		rec, err := parseLine(line)
		if err == nil {
			d.started = true
			return rec, nil
		}
		return nil, d.explain(line, err)
	}
	return nil, d.endError()
}

// nextLine returns a line that is valid until the next call. It sets d.end if
// no newline ended it.
func (d *lineDecoder) nextLine() []byte {
	d.line++
	d.long = d.long[:0]
	if d.in == nil {
		if d.start(); d.end != nil {
			return d.long
		}
	}
	for {
		part, err := d.in.ReadSlice('\n')
		if err == nil && len(d.long) == 0 {
			return part
		}
		if len(d.long)+len(part) > d.limit {
			d.end = errTooLarge
			return nil
		}
		d.long = append(d.long, part...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			d.end = err
			return d.long
		}
	}
}

func (d *lineDecoder) endError() error {
	switch {
	case errors.Is(d.end, io.EOF):
		return io.EOF
	case errors.Is(d.end, io.ErrUnexpectedEOF):
		return d.cutShort()
	}
	return fmt.Errorf("line %d: %w", d.line, d.end)
}

func (d *lineDecoder) cutShort() error {
	return fmt.Errorf("%w at line %d", ErrCutShort, d.line)
}

// explain says what a line that did not parse means for the file.
func (d *lineDecoder) explain(line []byte, err error) error {
	if d.end != nil && !errors.Is(d.end, io.EOF) && !errors.Is(d.end, io.ErrUnexpectedEOF) {
		return d.endError()
	}
	var syntax syntaxError
	malformed := errors.As(err, &syntax)

	if malformed && d.end != nil && (d.started || startsLikeRecord(line)) && unfinished(line) {
		return d.cutShort()
	}
	switch {
	case malformed && bytes.Contains(line, []byte("}\r{")) && startsLikeRecord(line):
		err = errors.New("records end in CR alone; save the file with LF or CRLF line ends")
	case d.started:
	case string(line) == "{" || line[0] == '[':
		return notTraceError("a trace has one whole JSON record a line (jq -c writes that)")
	case malformed && !startsLikeRecord(line):
		return notTraceError("expected JSONL, zstd or Parquet")
	case !malformed && !looksLikeTrace(coreFieldsIn(line)):
		return notTraceError("its first line lacks the fields v, id, kind and arrival")
	}
	return fmt.Errorf("line %d: %w", d.line, err)
}

// unfinished reports whether line is good JSON as far as it goes. A crash can
// leave zeros where the file system had not yet stored the rest.
func unfinished(line []byte) bool {
	err := json.NewDecoder(bytes.NewReader(bytes.TrimRight(line, "\x00"))).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

// startsLikeRecord reports whether line agrees, as far as it goes, with the
// start of every line that a Writer makes.
func startsLikeRecord(line []byte) bool {
	start := fmt.Appendf(nil, `{"v":%d,"id":"`, Version)
	return bytes.HasPrefix(line, start) || bytes.HasPrefix(start, line)
}
