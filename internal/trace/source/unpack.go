package source

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const gzipMagic = "\x1f\x8b"

// How far data may grow in unpacking, once it is past freeBytes. Text does not
// come near these; a file made to fill the memory or the disk does.
const (
	freeBytes    = 16 << 20
	maxGzipRatio = 250
	maxZstdRatio = 5000
)

// decompress undoes gzip or zstd, if the content has either.
func decompress(r io.Reader) (content io.Reader, release func(), err error) {
	packed := &countingReader{from: r}
	in := bufio.NewReader(packed)
	head, _ := in.Peek(4)
	switch {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		content, err = gzip.NewReader(in)
		return &boundedReader{countingReader{from: content}, packed, maxGzipRatio}, func() {}, err
	// The second is a skippable frame, which pzstd starts with.
	case string(head) == "\x28\xb5\x2f\xfd", bytes.HasSuffix(head, []byte("\x2a\x4d\x18")):
		z, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, nil, err
		}
		return &boundedReader{countingReader{from: z}, packed, maxZstdRatio}, z.Close, nil
	}
	return in, func() {}, nil
}

type countingReader struct {
	from  io.Reader
	total int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.total += int64(n)
	return n, err
}

type boundedReader struct {
	unpacked countingReader
	packed   *countingReader
	ratio    int64
}

func (r *boundedReader) Read(p []byte) (int, error) {
	if r.unpacked.total > max(freeBytes, r.ratio*r.packed.total) {
		return 0, fmt.Errorf("the file unpacks to over %d times its size; if that is right, unpack it first", r.ratio)
	}
	return r.unpacked.Read(p)
}
