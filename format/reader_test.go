package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := string(fixture("v1/sample.jsonl"))
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"no last newline": strings.TrimSuffix(clean, "\n"),
		"crlf":            crlf,
		"byte order mark": "\uFEFF" + clean,
		"joined files":    strings.ReplaceAll(clean, "\n", "\n\uFEFF"),
		"blank lines":     "\n" + strings.ReplaceAll(clean, "\n", " \n\t\n\n"),
		"utf-16le":        must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)),
		"utf-16be":        must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf)),
		"spaces":          strings.NewReplacer(`":`, `": `, `,"`, `, "`).Replace(clean),
		"unknown fields":  strings.NewReplacer(`{"v":1,`, `{"x":{"v":9,"body":1},"v":1,`, "}\n", `,"y":[1]}`+"\n").Replace(clean),
		"absent fields":   strings.NewReplacer(`,"body":null`, "", `,"model":null`, "").Replace(clean),
		"whole floats":    strings.ReplaceAll(clean, `"cached_tokens":96`, `"cached_tokens":96.0`),
		"numeric ids":     strings.ReplaceAll(clean, `"18446744073709551615"`, `18446744073709551615`),
	} {
		t.Run(name, func(t *testing.T) { wantRecords(t, []byte(text), version1()...) })
	}
}

func TestAnyReaderWillDo(t *testing.T) {
	eachEncoding(t, func(t *testing.T, enc Encoding) {
		temp := t.TempDir()
		t.Setenv("TMPDIR", temp)
		data := encode(t, enc, version1()...)

		pipe, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer pipe.Close()
		go func() { _, _ = w.Write(data); _ = w.Close() }()
		advanced := bytes.NewReader(append([]byte("skip"), data...))
		must(advanced.Seek(4, io.SeekStart))

		for _, in := range []io.Reader{pipe, advanced, iotest.OneByteReader(bytes.NewReader(data))} {
			if got, err := readAll(in); err != nil || !reflect.DeepEqual(got, version1()) {
				t.Errorf("%T: %d records, error %v", in, len(got), err)
			}
		}
		if left := must(os.ReadDir(temp)); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
}

func TestFlushedRecordsSurviveACutAtAnyByte(t *testing.T) {
	for _, name := range []string{"jsonl", "zstd"} {
		t.Run(name, func(t *testing.T) {
			var buf bytes.Buffer
			w := must(NewWriter(&buf, encodings[name]))
			records := version1()[:3]
			var ends []int
			for _, r := range records {
				if err := errors.Join(w.Write(r), w.Flush()); err != nil {
					t.Fatal(err)
				}
				ends = append(ends, buf.Len())
			}
			for cut := 1; cut <= buf.Len(); cut++ {
				whole, clean := 0, false
				for _, end := range ends {
					// A JSONL record is whole without its newline.
					if name == "jsonl" && (cut == end || cut == end-1) {
						whole, clean = whole+1, true
					} else if cut >= end {
						whole++
					}
				}
				got, err := readAll(bytes.NewReader(buf.Bytes()[:cut]))
				if clean && err != nil || !clean && !errors.Is(err, ErrCutShort) {
					t.Fatalf("cut at %d of %v: error %v", cut, ends, err)
				}
				if len(got) != whole || whole > 0 && !reflect.DeepEqual(got, records[:whole]) {
					t.Fatalf("cut at %d of %v: %d records, want %d", cut, ends, len(got), whole)
				}
			}
		})
	}
}

func TestZerosLeftByACrashAreACut(t *testing.T) {
	got, err := readAll(bytes.NewReader(append(encode(t, JSONL, request(1)), make([]byte, 100)...)))
	if len(got) != 1 || !errors.Is(err, ErrCutShort) {
		t.Errorf("%d records, error %v", len(got), err)
	}
}

func TestLostLineEndsAreNoMereCut(t *testing.T) {
	clean := string(fixture("v1/sample.jsonl"))
	for end, want := range map[string]string{"\r": "CR alone", "": "line 1: not valid JSON"} {
		_, err := readAll(strings.NewReader(strings.ReplaceAll(clean, "\n", end)))
		wantError(t, err, want)
	}
}

func TestDamageNamesLineAndFieldButNoContent(t *testing.T) {
	good := string(encode(t, JSONL, request(1)))
	for _, c := range []struct{ old, bad, want string }{
		{`"arrival":1,`, ``, `"arrival" is missing`},
		{`"arrival":1`, `"arrival":null`, `"arrival" is missing`},
		{`"arrival":1`, `"arrival":1.5`, `"arrival" must be an integer number of microseconds`},
		{`"arrival":1`, `"arrival":"SECRET"`, `"arrival" must be`},
		{`"id":`, `"was":`, `"id" is missing`},
		{`"id":"`, `"id":"SECRET`, `"id" must be a UUID`},
		{`"kind":"request",`, ``, `"kind" is missing`},
		{`"request"`, `"SECRET"`, `"kind" must be`},
		{`"status":null`, `"status":"SECRET"`, `"status" must be an integer`},
		{`"clock":null`, `"clock":"UTC"`, `"clock" must be`},
		{`"stream":null`, `"stream":1`, `"stream" must be true or false`},
		{`"e2e_ms":null`, `"e2e_ms":1e999`, `"e2e_ms" must be a finite number`},
		{`"model":null`, "\"model\":\"SECRET\xe9\"", `"model" is not valid UTF-8`},
		{`"body":null`, "\"body\":\"SECRET\xe9\"", `"body" is not valid UTF-8`},
		{`"body":null`, `"body":{"SECRET":SECRET}`, `field "body"`},
		{`"body":null`, `"body":1,"SECRET":SECRET`, `field "body"`},
		{`"gap":null`, `"gap":{"reason":"SECRET"}`, `"gap.count" is missing`},
		{`"prefix":null`, `"prefix":{"block_size":1,"ids":[1.8e19]}`, `"prefix.ids" must be`},
		{`"v":2`, `"v":99,"status":"SECRET"`, "version 99 is newer than this program reads (2): upgrade"},
		{`"v":2`, `"v":99`, "upgrade"},
		{`,"body":null}`, ``, "not valid JSON"},
		{`}`, `}{"SECRET":1}`, "not valid JSON"},
	} {
		bad := strings.Replace(good, c.old, c.bad, 1)
		for before := range 2 {
			text := strings.Repeat(good, before) + "\n" + bad + good
			got, err := readAll(strings.NewReader(text))
			wantError(t, err, fmt.Sprintf("line %d:", before+2), c.want)
			if len(got) != before || errors.Is(err, ErrCutShort) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("%s: %d records, error %v", c.bad, len(got), err)
			}
		}
	}
}

func TestDamagedBinaryFileIsNoMereCut(t *testing.T) {
	spoil := func(data []byte, at int) []byte { data[at] ^= 0x10; return data }
	compressed, columns := encode(t, Zstd, version1()...), encode(t, Parquet, version1()...)
	ids := openParquet(columns).Metadata().RowGroups[0].Columns[1].MetaData
	for want, data := range map[string][]byte{
		"CRC":                    spoil(compressed, len(compressed)-1),
		"footer":                 columns[:len(columns)-10],
		"row 1: damaged Parquet": spoil(bytes.Clone(columns), int(ids.DataPageOffset+ids.TotalCompressedSize-1)),
	} {
		_, err := readAll(bytes.NewReader(data))
		wantError(t, err, want)
		if errors.Is(err, ErrCutShort) {
			t.Errorf("%v counts as a cut", err)
		}
	}
}

func TestParquetColumnThatRunsOutIsNotReadAsNulls(t *testing.T) {
	data := fixture("v1/sample.parquet")
	data[10631] ^= 1 // in the footer; the library then omits a column from each row
	_, err := readAll(bytes.NewReader(data))
	wantError(t, err, "damaged Parquet")
}

func TestOtherFilesAreNoTraces(t *testing.T) {
	for _, text := range []string{
		"x", "SECRET,b\n1,2\n", "\x00\x01\x02", "\x1f\x8b\x08", "{\n  \"v\": 1\n}\n", `[{"v":1}]`,
		`{"timestamp":0,"SECRET":1}`, `{"v":2,"valid":true}` + "\n",
	} {
		_, err := readAll(strings.NewReader(text))
		wantError(t, err, "not a tokentape trace")
		if strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%v quotes the file", err)
		}
	}
}

func TestFailedInputIsNeitherEndNorCut(t *testing.T) {
	eachEncoding(t, func(t *testing.T, enc Encoding) {
		data := encode(t, enc, version1()...)
		_, err := readAll(io.MultiReader(bytes.NewReader(data[:len(data)/2]), iotest.ErrReader(errFull)))
		if !errors.Is(err, errFull) {
			t.Errorf("error = %v", err)
		}
	})
}

type endlessLine struct{}

func (endlessLine) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestLineLengthIsBounded(t *testing.T) {
	d := &lineDecoder{source: endlessLine{}, limit: 1 << 20}
	_, err := d.decode()
	wantError(t, err, "line 1", "larger than")
}

func BenchmarkRead(b *testing.B) {
	records, _ := agentTraffic(100, 20, 2000)
	size := len(encode(b, JSONL, records...))
	for name, enc := range encodings {
		data := encode(b, enc, records...)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				must(readAll(bytes.NewReader(data)))
			}
		})
	}
}
