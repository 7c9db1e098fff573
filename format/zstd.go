package format

import (
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// A body mostly repeats the previous turn of its conversation, which lies
	// behind the turns of every other open conversation. The window must reach
	// that far, and stay under the 128 MiB that zstd tools accept by default.
	zstdWindow = 32 << 20

	// Ending a frame writes its checksum but forgets the window, so frames are
	// many windows long.
	zstdFrameBytes = 8 * zstdWindow
)

// lowMemory halves the history buffer, at the cost of moving it for each block
// once it is full. That suits input no longer than the window.
func newCompressor(w io.Writer, lowMemory bool) (*zstd.Encoder, error) {
	return zstd.NewWriter(w,
		// The default level's match table forgets long before the window ends.
		zstd.WithEncoderLevel(zstd.SpeedBetterCompression),
		zstd.WithWindowSize(zstdWindow),
		zstd.WithEncoderConcurrency(1), // no goroutines to stop
		zstd.WithLowerEncoderMem(lowMemory),
		zstd.WithZeroFrames(true),
	)
}

type zstdEncoder struct {
	out     io.Writer
	frame   *zstd.Encoder
	inFrame int
	line    []byte
}

// A new compressor needs tens of MiB, which would hold up the first records of
// each file when one follows another.
var idleCompressors sync.Pool

func newZstdEncoder(w io.Writer) (*zstdEncoder, error) {
	if frame, ok := idleCompressors.Get().(*zstd.Encoder); ok {
		frame.Reset(w)
		return &zstdEncoder{out: w, frame: frame}, nil
	}
	frame, err := newCompressor(w, false)
	return &zstdEncoder{out: w, frame: frame}, err
}

func (e *zstdEncoder) encode(r *Record) error {
	if e.inFrame >= zstdFrameBytes {
		if err := e.frame.Close(); err != nil {
			return err
		}
		e.frame.Reset(e.out)
		e.inFrame = 0
	}
	e.line = appendLine(e.line[:0], r)
	e.inFrame += len(e.line)
	_, err := e.frame.Write(e.line)
	return err
}

func (e *zstdEncoder) flush() error { return e.frame.Flush() }

func (e *zstdEncoder) close() error {
	err := e.frame.Close()
	if err == nil {
		idleCompressors.Put(e.frame)
	}
	return err
}
