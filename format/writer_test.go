package format

import (
	"bytes"
	"errors"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
)

func TestWriteNormalisesACopy(t *testing.T) {
	eachEncoding(t, func(t *testing.T, enc Encoding) {
		const loose = "{\n \"b\" : \"x  \xff<\",\r\n\t\"a\": [ 1.0 ] }\n"
		in := request(1)
		in.V, in.Body, in.Reply, in.Gap = 0, []byte(loose), []byte(" null "), &Gap{Reason: "\xff"}
		want := request(1)
		want.Body, want.Gap = []byte("{\"b\":\"x  \uFFFD<\",\"a\":[1.0]}"), &Gap{Reason: "\uFFFD"}

		wantRecords(t, encode(t, enc, in), want)
		if in.V != 0 || string(in.Body) != loose || in.Gap.Reason != "\xff" {
			t.Errorf("Write changed its argument to %+v", in)
		}
	})
}

func TestInvalidRecordIsRefusedAndWritingGoesOn(t *testing.T) {
	cases := map[string]func(*Record){
		`"id" is missing`:            func(r *Record) { r.ID = uuid.Nil },
		`"kind" is missing`:          func(r *Record) { r.Kind = "" },
		`"kind" must be`:             func(r *Record) { r.Kind = "other" },
		`"gap" is missing`:           func(r *Record) { r.Kind = "gap" },
		`version 99`:                 func(r *Record) { r.V = 99 },
		`"ttft_ms" must be a finite`: func(r *Record) { r.TTFTMillis = new(math.NaN()) },
		`"body" is not valid JSON`:   func(r *Record) { r.Body = []byte(`{"a":`) },
		`"reply" is not valid JSON`:  func(r *Record) { r.Reply = bytes.Repeat([]byte("["), 8<<20) },
	}
	eachEncoding(t, func(t *testing.T, enc Encoding) {
		var buf bytes.Buffer
		w := must(NewWriter(&buf, enc))
		for want, spoil := range cases {
			r := request(1)
			spoil(r)
			wantError(t, w.Write(r), want)
		}
		if err := errors.Join(w.Write(request(2)), w.Close(), w.Close()); err != nil {
			t.Fatal(err)
		}
		wantError(t, w.Write(request(3)), "closed")
		wantRecords(t, buf.Bytes(), request(2))
	})
}

type fullDisk struct{}

var errFull = errors.New("disk full")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestCloseReportsAFailedOutput(t *testing.T) {
	eachEncoding(t, func(t *testing.T, enc Encoding) {
		w := must(NewWriter(fullDisk{}, enc))
		_ = w.Write(request(1))
		for range 2 {
			if err := w.Close(); !errors.Is(err, errFull) {
				t.Fatalf("Close = %v", err)
			}
		}
	})
}

func TestLargeBodyIsReadWhole(t *testing.T) {
	r := request(1)
	r.Body = []byte(`"` + strings.Repeat("x", 2<<20) + `"`)
	eachEncoding(t, func(t *testing.T, enc Encoding) {
		wantRecords(t, encode(t, enc, r, request(2)), r, request(2))
	})
}

func TestZstdGoesOnInANewFrame(t *testing.T) {
	var buf bytes.Buffer
	w := must(NewWriter(&buf, Zstd))
	first := w.Write(request(1))
	w.enc.(*zstdEncoder).inFrame = zstdFrameBytes
	if err := errors.Join(first, w.Write(request(2)), w.Close()); err != nil {
		t.Fatal(err)
	}
	if frames := bytes.Count(buf.Bytes(), []byte(zstdMagic)); frames != 2 {
		t.Errorf("%d frames, want 2", frames)
	}
	wantRecords(t, buf.Bytes(), request(1), request(2))
}

func TestRepeatedHistoryIsCompressedAway(t *testing.T) {
	records, fresh := agentTraffic(15, 12, 2000)
	for _, name := range []string{"zstd", "parquet"} {
		if size := len(encode(t, encodings[name], records...)); size > fresh {
			t.Errorf("%s takes %d bytes for %d bytes of new text", name, size, fresh)
		}
	}
}

func openParquet(data []byte) *parquet.File {
	return must(parquet.OpenFile(bytes.NewReader(data), int64(len(data))))
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // pools let go only on the second
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestParquetMemoryDoesNotGrowWithRows(t *testing.T) {
	var buf bytes.Buffer
	w := must(NewWriter(&buf, Parquet))
	body := []byte(`"` + strings.Repeat("x", 512) + `"`)
	var early int64
	for n := range 5 * rowGroupRows {
		if n == 2*rowGroupRows {
			early = liveHeap()
		}
		r := request(n)
		r.Body = body
		if err := w.Write(r); err != nil {
			t.Fatal(err)
		}
	}
	if grown := liveHeap() - early; grown > 4<<20 {
		t.Errorf("heap grew by %d bytes", grown)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	if groups := len(openParquet(buf.Bytes()).RowGroups()); groups != 5 {
		t.Errorf("%d row groups, want 5", groups)
	}
}

func TestParquetRowGroupEndsAtItsByteCap(t *testing.T) {
	var buf bytes.Buffer
	w := must(NewWriter(&buf, Parquet))
	w.enc.(*parquetEncoder).bytes = rowGroupBytes - 1000
	records := []*Record{request(1), request(2), request(3)}
	records[1].Body = []byte(`"` + strings.Repeat("x", 1000) + `"`)
	if err := errors.Join(w.Write(records[0]), w.Write(records[1]), w.Write(records[2]), w.Close()); err != nil {
		t.Fatal(err)
	}
	if groups := openParquet(buf.Bytes()).RowGroups(); len(groups) != 2 || groups[0].NumRows() != 2 {
		t.Errorf("%d row groups, the first of %d rows; want 2 and 2", len(groups), groups[0].NumRows())
	}
	wantRecords(t, buf.Bytes(), records...)
}

func TestParquetMetadataHoldsNoBodyText(t *testing.T) {
	r := request(1)
	r.Body = []byte(`"` + strings.Repeat("zq", 500) + `"`)
	r.Reply = r.Body
	// Compressed pages hold the pair once; statistics would hold a run of them.
	if bytes.Contains(encode(t, Parquet, r), []byte("zqzqzqzqzq")) {
		t.Error("body text is in the file uncompressed")
	}
}

func BenchmarkWrite(b *testing.B) {
	records, _ := agentTraffic(100, 20, 2000)
	size := len(encode(b, JSONL, records...))
	for name, enc := range encodings {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				w := must(NewWriter(io.Discard, enc))
				for _, r := range records {
					_ = w.Write(r) // Close repeats a failure
				}
				if err := w.Close(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
