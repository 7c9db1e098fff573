package format

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

// lineDecoder splits JSONL into lines and tells a torn tail from damage.
type lineDecoder struct {
	source io.Reader
	frames *frameReader // the source, if that is zstd
	limit  int          // bytes a line

	in       *bufio.Reader
	long     []byte // a line that outgrew in's buffer
	line     int
	inLine   bool  // one that was too long has not been read to its end
	started  bool  // a record has been read, so this is a trace
	end      error // why the input stopped
	reported bool  // that was damage, and has been returned
}

func newZstdDecoder(r io.Reader) (*lineDecoder, error) {
	z, err := newFrameReader(r)
	if err != nil {
		return nil, err
	}
	return &lineDecoder{source: z, frames: z, limit: maxRecordBytes}, nil
}

func (d *lineDecoder) close() error {
	if d.frames != nil {
		d.frames.decoder.Close()
	}
	return nil
}

func (d *lineDecoder) decode() (*Record, error) {
	if d.end != nil && d.reported {
		if err := d.resume(); err != nil {
			return nil, err
		}
	}
	for blank, size := 0, 0; d.end == nil; blank++ {
		if blank > maxIdleLines || size > d.limit {
			return nil, fmt.Errorf("line %d: over %d lines or %d MiB in a row are blank", d.line, maxIdleLines, d.limit>>20)
		}
		line := d.nextLine()
		if errors.Is(d.end, errTooLarge) {
			break
		}
		size += len(line)
		// Concatenated files can have a mark before any line.
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(textfile.Mark)))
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
		d.in = bufio.NewReaderSize(textfile.NewReader(d.source), 256<<10)
	}
	for {
		part, err := d.in.ReadSlice('\n')
		if err == nil && len(d.long) == 0 {
			return part
		}
		if len(d.long)+len(part) > d.limit {
			d.end, d.inLine = errTooLarge, errors.Is(err, bufio.ErrBufferFull)
			return nil
		}
		if need := len(d.long) + len(part); need > cap(d.long) {
			// append's small steps would leave several times the line as garbage.
			d.long = append(make([]byte, 0, min(4*need, d.limit)), d.long...)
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
	err := fmt.Errorf("line %d: %w", d.line, d.end)
	if _, inFrame := errors.AsType[frameError](d.end); inFrame {
		d.reported = true
		return damage{error: err}
	}
	if errors.Is(d.end, errTooLarge) {
		d.reported = true
		return damage{error: err, records: 1}
	}
	return err
}

// resume gets past the damage that stopped the input.
func (d *lineDecoder) resume() error {
	cause := d.end
	d.end, d.reported = nil, false
	if !errors.Is(cause, errTooLarge) {
		var skipped int64
		skipped, d.end = d.frames.resume()
		d.in.Reset(textfile.NewReader(d.source))
		return damage{error: cause, bytes: skipped}
	}
	for size := 0; d.inLine; {
		part, err := d.in.ReadSlice('\n')
		if size += len(part); size > 3*d.limit {
			return fmt.Errorf("line %d: no end in sight after %d MiB", d.line, 4*d.limit>>20)
		}
		if d.inLine = errors.Is(err, bufio.ErrBufferFull); !d.inLine {
			d.end = err
		}
	}
	return nil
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
	if _, newer := errors.AsType[versionError](err); newer && (d.started || looksLikeTrace(coreFieldsIn(line))) {
		return fmt.Errorf("line %d: %w", d.line, err)
	}
	return damage{error: d.describe(line, err, malformed), records: 1}
}

func (d *lineDecoder) describe(line []byte, err error, malformed bool) error {
	switch {
	case malformed && startsLikeRecord(line) && tooDeep(line):
		err = fmt.Errorf("JSON is nested over %d deep", maxDepth)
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

func tooDeep(line []byte) bool {
	err := json.Unmarshal(line, new(struct{}))
	return err != nil && strings.Contains(err.Error(), "exceeded max depth")
}

// startsLikeRecord reports whether line agrees, as far as it goes, with the
// start of every line that a Writer makes.
func startsLikeRecord(line []byte) bool {
	for v := range Version {
		start := fmt.Appendf(nil, `{"v":%d,"id":"`, v+1)
		if bytes.HasPrefix(line, start) || bytes.HasPrefix(start, line) {
			return true
		}
	}
	return false
}
