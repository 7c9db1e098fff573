package format

import (
	"bytes"
	"io"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

// checkReading holds that whatever is read can be written and read back, and that
// skipping damage only adds records.
func checkReading(t *testing.T, data []byte) {
	strict, _ := readAll(bytes.NewReader(data))
	records, _, _ := readSkipping(bytes.NewReader(data))
	once := encode(t, JSONL, records...)
	if !bytes.HasPrefix(once, encode(t, JSONL, strict...)) {
		t.Fatal("skipping damage lost a record")
	}
	again, err := readAll(bytes.NewReader(once))
	if err != nil || !bytes.Equal(once, encode(t, JSONL, again...)) {
		t.Fatalf("error %v, or a change, on reading back\n%s", err, once)
	}
}

func FuzzJSONL(f *testing.F) {
	f.Add(fixture("v1/sample.jsonl"))
	for line := range bytes.Lines(fixture("v1/sample.jsonl")) {
		f.Add(line)
	}
	f.Fuzz(checkReading)
}

// A Writer's frames have a window that takes milliseconds to clear.
func smallFrame(text []byte) []byte {
	return must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16))).EncodeAll(text, nil)
}

func FuzzZstd(f *testing.F) {
	frame := smallFrame(encode(f, JSONL, request(1), request(2)))
	f.Add(frame)
	f.Add(bytes.Repeat(frame, 3))
	f.Fuzz(checkReading)
}

// repacked is a small Parquet trace as another tool might have written it.
func repacked(t testing.TB, codec compress.Codec, pageVersion int) []byte {
	var out bytes.Buffer
	e := parquetEncoder{out: parquet.NewGenericWriter[any](&out,
		parquet.NewSchema("record", groupOf(fields)), parquet.Compression(codec), parquet.DataPageVersion(pageVersion))}
	for _, r := range version1() {
		if err := e.encode(r); err != nil {
			t.Fatal(err)
		}
	}
	if err := e.close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func FuzzParquet(f *testing.F) {
	f.Add(fixture("v1/sample.parquet"))
	f.Add(fixture("rewritten/duckdb.parquet")) // its pages have no checksums
	f.Add(repacked(f, &parquet.Uncompressed, 1))
	f.Fuzz(checkReading)
}

func readSkipping(in io.Reader) (records []*Record, skipped Skipped, err error) {
	r, err := NewReader(in)
	if err != nil {
		return nil, skipped, err
	}
	defer r.Close()
	r.SkipBad()
	for {
		rec, err := r.Read()
		if err == io.EOF { //nolint:errorlint // Read promises this very value
			return records, r.Skipped(), nil
		} else if err != nil {
			return records, r.Skipped(), err
		}
		records = append(records, rec)
	}
}
