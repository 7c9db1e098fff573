package parquetfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	parquetformat "github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// The library allocates whatever a file declares, and running out of memory
// cannot be recovered from. So sizes are checked before it sees them.
const (
	maxFooterBytes = 64 << 20
	maxHeaderBytes = 16 << 20
	maxPageBytes   = 512 << 20 // in one page, and in the pages that one row needs
	maxPageValues  = 1 << 25
)

const oldDictionary = parquetformat.PlainDictionary //nolint:staticcheck // deprecated, and still written by other tools

var errPageTooLarge = fmt.Errorf("%w, or pages of over %d MiB or %d values", ErrDamaged, maxPageBytes>>20, maxPageValues)

type pageChecker struct {
	file        *io.SectionReader
	zstd        *zstd.Decoder
	packed, raw []byte
}

// read returns bytes that are valid until the next call.
func (p *pageChecker) read(offset, length int64) ([]byte, error) {
	if offset < 0 || length < 0 || offset > p.file.Size()-length {
		return nil, ErrDamaged
	}
	p.packed = slices.Grow(p.packed[:0], int(length))[:length]
	if n, err := p.file.ReadAt(p.packed, offset); n < len(p.packed) {
		return nil, IOErrorOr(err, ErrDamaged)
	}
	return p.packed, nil
}

func (p *pageChecker) checkFooter() error {
	tail, err := p.read(p.file.Size()-8, 8)
	if err != nil || string(tail[4:]) != Magic {
		return IOErrorOr(err, errFooter)
	}
	length := int64(binary.LittleEndian.Uint32(tail))
	if length > maxFooterBytes {
		return fmt.Errorf("the Parquet footer is damaged, or over %d MiB", maxFooterBytes>>20)
	}
	footer, err := p.read(p.file.Size()-8-length, length)
	if _, ok := thriftLength(footer); !ok {
		return IOErrorOr(err, errFooter)
	}
	return nil
}

// checkGroup goes through the pages of a row group. Reading it holds, for each
// column, a dictionary and one page.
func (p *pageChecker) checkGroup(group *parquetformat.RowGroup, leaves []*parquet.Column) error {
	if len(group.Columns) != len(leaves) {
		return ErrDamaged
	}
	room := int64(maxPageBytes)
	for i := range group.Columns {
		chunk := &group.Columns[i].MetaData
		offset := chunk.DataPageOffset
		if chunk.DictionaryPageOffset != 0 {
			offset = chunk.DictionaryPageOffset
		}
		var largest int64
		for end := offset + chunk.TotalCompressedSize; offset < end; {
			header, length, err := p.header(offset, end)
			if err != nil {
				return err
			}
			values := max(header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues, header.DictionaryPageHeader.V.NumValues)
			size := int64(max(header.UncompressedPageSize, header.CompressedPageSize)) + 8*int64(values)
			if size > room || values > maxPageValues {
				return errPageTooLarge
			}
			if header.Type == parquetformat.DictionaryPage {
				room -= size
			} else {
				largest = max(largest, size)
			}
			page, err := p.read(offset+length, int64(header.CompressedPageSize))
			if err != nil {
				return err
			}
			if !p.isSound(header, page, chunk.Codec, leaves[i], uint64(values)) {
				return ErrDamaged
			}
			offset += length + int64(len(page))
		}
		room -= largest
	}
	return nil
}

func (p *pageChecker) header(offset, end int64) (*parquetformat.PageHeader, int64, error) {
	for size := int64(1 << 10); ; size *= 4 {
		data, err := p.read(offset, min(size, end-offset))
		if err != nil {
			return nil, 0, err
		}
		n, ok := thriftLength(data)
		header := new(parquetformat.PageHeader)
		if ok && thrift.Unmarshal(new(thrift.CompactProtocol), data[:n], header) == nil {
			return header, int64(n), nil
		}
		if ok || size >= min(maxHeaderBytes, end-offset) {
			return nil, 0, ErrDamaged
		}
	}
}

// isSound reports whether a page unpacks to no more than its header says.
func (p *pageChecker) isSound(header *parquetformat.PageHeader, page []byte, codec parquetformat.CompressionCodec, leaf *parquet.Column, values uint64) bool {
	c, size := cursor{rest: page}, int(header.UncompressedPageSize)
	encoding := header.DataPageHeader.V.Encoding
	v2 := &header.DataPageHeaderV2.V
	if header.Type == parquetformat.DataPageV2 {
		encoding = v2.Encoding
		if !v2.IsCompressed.V && v2.IsCompressed.Valid {
			codec = parquetformat.Uncompressed
		}
	}
	areLevels := func(repetition, definition func() []byte) bool {
		return (leaf.MaxRepetitionLevel() == 0 || runsFit(repetition(), bitsFor(leaf.MaxRepetitionLevel()), values)) &&
			(leaf.MaxDefinitionLevel() == 0 || runsFit(definition(), bitsFor(leaf.MaxDefinitionLevel()), values))
	}
	if header.Type == parquetformat.DataPageV2 {
		repetition, definition := c.take(uint64(v2.RepetitionLevelsByteLength)), c.take(uint64(v2.DefinitionLevelsByteLength))
		if !areLevels(func() []byte { return repetition }, func() []byte { return definition }) {
			return false
		}
	}
	var ok bool
	if c.rest, ok = p.unpack(codec, c.rest, size); !ok {
		return false
	}
	switch {
	case header.Type == parquetformat.DictionaryPage:
		return header.DictionaryPageHeader.V.Encoding == parquetformat.Plain || header.DictionaryPageHeader.V.Encoding == oldDictionary
	case header.Type == parquetformat.DataPage && !areLevels(c.prefixed, c.prefixed), c.bad:
		return false
	case len(c.rest) == 0:
		return true
	}
	switch encoding {
	case oldDictionary, parquetformat.RLEDictionary:
		width := c.next()
		return runsFit(c.rest, uint64(width), values)
	case parquetformat.RLE:
		return runsFit(c.prefixed(), 1, values)
	case parquetformat.DeltaBinaryPacked, parquetformat.DeltaLengthByteArray, parquetformat.DeltaByteArray:
		block, _, count := c.varint(), c.varint(), c.varint()
		return block <= maxPageValues && count <= values
	default:
		return true
	}
}

func bitsFor(level int) uint64 { return uint64(bits.Len(uint(level))) }

// runsFit reports whether run-length encoded data stays near its count of values.
func runsFit(data []byte, width, values uint64) bool {
	const padding = 1 << 10 // writers fill up their last group
	left := values + padding
	for c := (cursor{rest: data}); len(c.rest) > 0 && !c.bad; {
		head := c.varint()
		count, size := min(head>>1, left+1), (width+7)/8
		if head&1 == 1 { // groups of eight, bit-packed
			count, size = 8*count, width*count
		}
		if count > left {
			return false
		}
		if left -= count; count > 0 {
			c.take(size)
		}
	}
	return true
}

// unpack fails if the result is longer than size.
func (p *pageChecker) unpack(codec parquetformat.CompressionCodec, page []byte, size int) (raw []byte, ok bool) {
	if codec == parquetformat.Uncompressed || len(page) == 0 || size < 0 {
		return page, size >= 0
	}
	const slack = 64 // lets the decoders copy in whole words
	p.raw = slices.Grow(p.raw[:0], size+slack)
	raw = p.raw[: 0 : size+slack]
	var stream io.Reader
	var err error
	switch codec {
	case parquetformat.Zstd:
		if p.zstd == nil {
			// Without a stream, it starts nothing that needs closing.
			p.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		}
		if err == nil {
			raw, err = p.zstd.DecodeAll(page, raw)
		}
	case parquetformat.Snappy:
		if n, err := snappy.DecodedLen(page); err != nil || n > size {
			return nil, false
		}
		raw, err = snappy.Decode(raw[:size], page)
	case parquetformat.Lz4Raw:
		var n int
		n, err = lz4.UncompressBlock(page, raw[:size])
		raw = raw[:max(n, 0)]
	case parquetformat.Gzip:
		stream, err = gzip.NewReader(bytes.NewReader(page))
	case parquetformat.Brotli:
		stream = brotli.NewReader(bytes.NewReader(page))
	default:
		return nil, false
	}
	if stream != nil && err == nil {
		out := bytes.NewBuffer(raw)
		_, err = out.ReadFrom(io.LimitReader(stream, int64(size)+1))
		raw = out.Bytes()
	}
	return raw, err == nil && len(raw) <= size
}
