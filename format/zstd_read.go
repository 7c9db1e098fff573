package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

const maxZstdWindow = 128 << 20

// A frameError is damage in zstd data, as opposed to a failure to read it.
type frameError struct {
	cause  error
	offset int64
}

func (e frameError) Error() string {
	if errors.Is(e.cause, zstd.ErrWindowSizeExceeded) || errors.Is(e.cause, zstd.ErrDecoderSizeExceeded) {
		return fmt.Sprintf("zstd data near byte %d is damaged, or needs a window over %d MiB", e.offset, maxZstdWindow>>20)
	}
	return fmt.Sprintf("damaged zstd data near byte %d: %v", e.offset, e.cause)
}

// frameReader decompresses, and can go on at the next frame after damage.
type frameReader struct {
	in      backtracker
	decoder *zstd.Decoder
	resumed int64 // the offset at which the decoder last began
}

func newFrameReader(r io.Reader) (f *frameReader, err error) {
	f = &frameReader{in: backtracker{from: r}}
	f.decoder, err = zstd.NewReader(&f.in,
		zstd.WithDecoderConcurrency(1), // so it reads one block at a time
		zstd.WithDecoderLowmem(false),  // or it moves the whole window for each megabyte
		zstd.WithDecoderMaxWindow(maxZstdWindow),
	)
	return f, err
}

func (f *frameReader) Read(p []byte) (int, error) {
	// As much as can lie between one frame's last data and the next one's start.
	const betweenFrames = 20
	n, err := f.decoder.Read(p)
	recent := f.in.recent
	switch {
	case err == nil:
		f.in.recent = recent[:0]
		return n, nil
	case f.in.failure != nil:
		return n, f.in.failure
	case errors.Is(err, io.EOF):
		return n, err
	case !errors.Is(err, io.ErrUnexpectedEOF):
	case !f.in.ended: // the library says the same of a block that makes no sense
		err = errors.New("a block cannot be decoded")
	case bytes.Count(recent, []byte(zstdMagic)) > 1, bytes.Contains(recent[min(betweenFrames, len(recent)):], []byte(zstdMagic)):
		err = errors.New("a frame breaks off, and another follows")
	default:
		return n, err
	}
	return n, frameError{err, f.in.offset - int64(len(recent))}
}

// resume returns how many bytes lay before the next frame, or the end.
func (f *frameReader) resume() (skipped int64, err error) {
	// The bad block may have swallowed the next frame's start.
	start := f.in.offset - int64(len(f.in.recent))
	f.in.putBack(f.in.recent[min(max(0, f.resumed+1-start), int64(len(f.in.recent))):])
	var last [len(zstdMagic)]byte
	for string(last[:]) != zstdMagic {
		copy(last[:], last[1:])
		if _, err := io.ReadFull(&f.in, last[len(last)-1:]); err != nil {
			return f.in.offset - start, err
		}
	}
	f.in.putBack(last[:])
	f.resumed = f.in.offset
	return f.resumed - start, f.decoder.Reset(&f.in)
}

// A backtracker remembers what was read last.
type backtracker struct {
	from          io.Reader
	again, recent []byte
	offset        int64
	failure       error
	ended         bool // the last read met the end
}

func (b *backtracker) Read(p []byte) (n int, err error) {
	if len(b.again) > 0 {
		n = copy(p, b.again)
		b.again = b.again[n:]
	} else if n, err = b.from.Read(p); err != nil && !errors.Is(err, io.EOF) {
		b.failure = err
	}
	if len(b.recent) > 1<<20 { // several times the largest block
		b.recent = b.recent[:0]
	}
	b.recent = append(b.recent, p[:n]...)
	b.offset, b.ended = b.offset+int64(n), errors.Is(err, io.EOF)
	return n, err
}

func (b *backtracker) putBack(p []byte) {
	b.again = append(bytes.Clone(p), b.again...)
	b.offset -= int64(len(p))
	b.recent = b.recent[:0]
}
