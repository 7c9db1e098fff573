package format

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// ErrCutShort is wrapped by the error that Read returns after the last whole
// record of a file that ends too early, as one does when its writer is killed.
// The records before it are good.
var ErrCutShort = errors.New("trace is cut short")

const (
	parquetMagic = "PAR1"
	zstdMagic    = "\x28\xb5\x2f\xfd"
	gzipMagic    = "\x1f\x8b"
)

type decoder interface {
	decode() (*Record, error)
	close() error
}

// A Reader yields the records of a trace in file order. It is not safe for
// concurrent use.
type Reader struct {
	dec decoder
	err error

	skipBad, started bool
	skipped          Skipped
}

// NewReader returns a Reader for a trace in any encoding. Parquet needs random
// access, so if r cannot seek it is first copied to a temporary file.
func NewReader(r io.Reader) (*Reader, error) {
	whole := remainder(r)
	in := bufio.NewReaderSize(r, 256<<10)
	head, err := in.Peek(len(parquetMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}

	var dec decoder
	switch {
	case string(head) == parquetMagic:
		dec, err = newParquetDecoder(whole, in)
	case isZstd(head):
		dec, err = newZstdDecoder(in)
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		err = notTraceError("this is a gzip file; unpack it first")
	default:
		dec, err = &lineDecoder{source: in, limit: maxRecordBytes}, nil
	}
	if err != nil {
		return nil, err
	}
	return &Reader{dec: dec}, nil
}

// Read returns the next record, which is the caller's to keep, or io.EOF after
// the last. Any other error names the line or row, never quotes the trace, and
// is final: later calls repeat it.
func (r *Reader) Read() (*Record, error) {
	if r.err != nil {
		return nil, r.err
	}
	decode := r.dec.decode
	if r.skipBad {
		decode = r.decodePastDamage
	}
	rec, err := decode()
	if err != nil {
		r.err = err
		return nil, err
	}
	return rec, nil
}

// Close releases the Reader's resources. It does not close the underlying
// reader.
func (r *Reader) Close() error {
	dec := r.dec
	r.dec, r.err = nil, errClosed
	if dec == nil {
		return nil
	}
	return dec.close()
}

// isZstd also accepts a file cut inside the magic number, and one that starts
// with a skippable frame, as pzstd's do.
func isZstd(head []byte) bool {
	if len(head) == len(zstdMagic) && head[0]&0xf0 == 0x50 && string(head[1:]) == "\x2a\x4d\x18" {
		return true
	}
	return len(head) > 0 && bytes.HasPrefix([]byte(zstdMagic), head)
}

// remainder gives random access to the unread part of r, or nil if r has none.
func remainder(r io.Reader) *io.SectionReader {
	f, ok := r.(interface {
		io.ReaderAt
		io.Seeker
	})
	if !ok {
		return nil
	}
	start, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil
	}
	if _, err := f.Seek(start, io.SeekStart); err != nil {
		return nil
	}
	return io.NewSectionReader(f, start, end-start)
}
