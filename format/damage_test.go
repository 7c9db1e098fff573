package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

func arrivals(records []*Record) string {
	var all []int64
	for _, r := range records {
		all = append(all, r.Arrival)
	}
	return fmt.Sprint(all)
}

func TestBadLinesAreSkippedAndCounted(t *testing.T) {
	line := func(n int) string { return string(encode(t, JSONL, request(n))) }
	text := "\x00junk\n" + line(1) + line(2)[:90] + "\n" + strings.Replace(line(3), `"request"`, "7", 1) + line(4) + line(5)[:90]
	got, skipped, err := readSkipping(strings.NewReader(text))
	if arrivals(got) != "[1 4]" || skipped.Records != 3 || !errors.Is(err, ErrCutShort) {
		t.Errorf("read %s, skipped %+v, error %v", arrivals(got), skipped, err)
	}
	for text, want := range map[string]string{
		line(1) + strings.Replace(line(2), `"v":2`, `"v":99`, 1): "upgrade",
		"a,b\n1,2\n":                           "not a tokentape trace",
		strings.Repeat("a,b\n", 200) + line(1): "not a tokentape trace",
	} {
		_, skipped, err := readSkipping(strings.NewReader(text))
		if wantError(t, err, want); skipped.Records != 0 {
			t.Errorf("%s: skipped %+v", want, skipped)
		}
	}
}

func TestOverlongLineIsSkipped(t *testing.T) {
	good := string(encode(t, JSONL, request(1)))
	r := Reader{skipBad: true, dec: &lineDecoder{source: strings.NewReader(good + strings.Repeat("x", 2<<20) + "\n" + good), limit: 1 << 20}}
	must(r.Read())
	must(r.Read())
	if wantError(t, r.Skipped().First, "line 2", "larger than"); r.Skipped().Records != 1 {
		t.Errorf("skipped %+v", r.Skipped())
	}
	r = Reader{skipBad: true, dec: &lineDecoder{source: endlessLine{}, limit: 1 << 20}}
	_, err := r.Read()
	wantError(t, err, "line 1", "no end")
}

func TestReadingGoesOnAtTheNextZstdFrame(t *testing.T) {
	frame := func(n int) []byte { return smallFrame(encode(t, JSONL, request(n))) }
	first, second, third := frame(1), frame(2), frame(3)
	for at := 1; at < len(second); at += 1 + at/32 {
		spoilt := bytes.Clone(second)
		spoilt[at] ^= 0x55
		for how, middle := range map[string][]byte{"cut": second[:at], "spoilt": spoilt} {
			data := slices.Concat(first, middle, third)
			if got, err := readAll(bytes.NewReader(data)); len(got) < 3 && (err == nil || errors.Is(err, ErrCutShort)) {
				t.Errorf("%s at %d: read %s, error %v", how, at, arrivals(got), err)
			}
			got, skipped, err := readSkipping(bytes.NewReader(data))
			if read := arrivals(got); err != nil || read != "[1 2 3]" && (read != "[1 3]" || skipped.Bytes == 0) {
				t.Errorf("%s at %d: read %s, skipped %+v, error %v", how, at, read, skipped, err)
			}
		}
	}
}

func TestReadingGoesOnAtTheNextRowGroup(t *testing.T) {
	records := make([]*Record, 2*rowGroupRows+1)
	for i := range records {
		records[i] = request(i)
	}
	data := encode(t, Parquet, records...)
	ids := openParquet(data).Metadata().RowGroups[1].Columns[1].MetaData
	data[ids.DataPageOffset+ids.TotalCompressedSize-9] ^= 1
	_, err := readAll(bytes.NewReader(data))
	wantError(t, err, "row 5001: damaged Parquet")
	got, skipped, err := readSkipping(bytes.NewReader(data))
	if err != nil || len(got) != rowGroupRows+1 || skipped.Records != rowGroupRows || got[rowGroupRows].Arrival != 2*rowGroupRows {
		t.Errorf("read %d, skipped %+v, error %v", len(got), skipped, err)
	}
}

func TestEveryParquetCodecIsRead(t *testing.T) {
	for _, codec := range []compress.Codec{&parquet.Zstd, &parquet.Snappy, &parquet.Gzip, &parquet.Lz4Raw, &parquet.Brotli} {
		wantRecords(t, repacked(t, codec, 1), version1()...)
		wantRecords(t, repacked(t, codec, 2), version1()...)
	}
}

type endlessBlanks struct{}

func (endlessBlanks) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat("\n", len(p))), nil
}

func TestHostileSizesAreRefusedInLittleMemory(t *testing.T) {
	good := string(encode(t, JSONL, request(1)))
	withFooter := func(footer string) io.Reader {
		return strings.NewReader(parquetMagic + footer + string(binary.LittleEndian.AppendUint32(nil, uint32(len(footer)))) + parquetMagic)
	}
	// The first page's header begins with its type and its unpacked size.
	hugePage := repacked(t, &parquet.Zstd, 1)
	copy(hugePage[4:], "\x15\x00\x15\xfe\xff\xff\xff\x0f\x15\x02\x00")
	for name, c := range map[string]struct {
		in   io.Reader
		want string
	}{
		"depth":       {strings.NewReader(strings.Replace(good, `"body":null`, `"body":`+strings.Repeat("[", 1<<20), 1)), "line 1: JSON is nested over 10000 deep"},
		"blank lines": {endlessBlanks{}, "in a row are blank"},
		"zstd window": {strings.NewReader(zstdMagic + "\x00\xa8\x01\x00\x00"), "window over 128 MiB"},
		"long list":   {withFooter("\x29\xfc\xff\xff\xff\xff\x07\x00"), "footer"},
		"deep footer": {withFooter(strings.Repeat("\x1c", 1<<20)), "footer"},
		"page":        {bytes.NewReader(hugePage), "row 1: damaged Parquet data, or pages of over 512 MiB"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readAll(c.in)
		runtime.ReadMemStats(&after)
		wantError(t, err, c.want)
		if used := after.TotalAlloc - before.TotalAlloc; used > 64<<20 {
			t.Errorf("%s: allocated %d MiB", name, used>>20)
		}
	}
}

func TestPromptOfAMillionTokensIsFine(t *testing.T) {
	r := request(1)
	r.V, r.Body = Version, []byte(`{"prompt":"`+strings.Repeat(" the", 1e6)+`"}`)
	eachEncoding(t, func(t *testing.T, enc Encoding) { wantRecords(t, encode(t, enc, r), r) })
}
