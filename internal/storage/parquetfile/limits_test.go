package parquetfile

import (
	"bytes"
	"encoding/binary"
	"io"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	parquetformat "github.com/parquet-go/parquet-go/format"
)

func TestEveryCodecIsBounded(t *testing.T) {
	for _, codec := range []compress.Codec{&parquet.Zstd, &parquet.Snappy, &parquet.Gzip, &parquet.Lz4Raw, &parquet.Brotli} {
		page, err := codec.Encode(nil, make([]byte, 1<<20))
		if _, ok := new(pageChecker).unpack(codec.CompressionCodec(), page, 1000); ok || err != nil {
			t.Errorf("%v: a page that is larger than it says was accepted; %v", codec, err)
		}
	}
}

func TestPageWithARunOfBillionsIsRefused(t *testing.T) {
	var data bytes.Buffer
	if err := parquet.Write(&data, []struct{ N *int32 }{{}}); err != nil {
		t.Fatal(err)
	}
	file, err := Open(io.NewSectionReader(bytes.NewReader(data.Bytes()), 0, int64(data.Len())))
	if err != nil {
		t.Fatal(err)
	}
	header := parquetformat.PageHeader{Type: parquetformat.DataPageV2}
	for count, want := range map[uint64]bool{5: true, 1<<31 - 1: false} {
		page := append(binary.AppendUvarint(nil, count<<1), 1)
		header.DataPageHeaderV2.V.DefinitionLevelsByteLength = int32(len(page))
		if got := new(pageChecker).isSound(&header, page, parquetformat.Uncompressed, file.leaves[0], 5); got != want {
			t.Errorf("a run of %d: sound is %v", count, got)
		}
	}
}
