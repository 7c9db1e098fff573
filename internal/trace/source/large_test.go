package source

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
)

func TestATraceTooLargeForMemoryComesBackInOrder(t *testing.T) {
	const n = 10_000
	body := func(i int) string { return fmt.Sprintf(`{"prompt":"%0600d"}`, i) }
	var all []*format.Record
	for i := range n + 100 { // the last are twins
		r := request(1, int64(i*7919%n-n/2))
		binary.BigEndian.PutUint32(r.ID[12:], uint32(i%n))
		r.Body = []byte(body(i * 7919 % n))
		all = append(all, r)
	}
	tr := open(t, bytes.NewReader(write(t, "-", all...)), "-")
	if tr.Len() != n {
		t.Fatalf("%d records", tr.Len())
	}
	for i := range n {
		if r, err := tr.At(i); err != nil || string(r.Body) != body(i) {
			t.Fatalf("record %d is %+v, %v", i, r, err)
		}
	}
}

func TestParquetFromAPipeIsNotCopiedToAPlainFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.parquet")
	write(t, path, request(2, 2), request(1, 1))
	content, err := os.ReadFile(path)
	check(t, err)
	t.Setenv("TMPDIR", filepath.Join(path, "missing"))
	wantIDs(t, open(t, bytes.NewBuffer(content), "-"), 1, 2)
	wantIDs(t, open(t, strings.NewReader(gzipped(string(content))), "-"), 1, 2)
}

// Lines that end with a space take the general decoder.
func TestPlainLinesReadAsAnyOthers(t *testing.T) {
	good := hashRow("1000", 600, "1, 2")
	for _, odd := range []string{
		good, hashRow("5", 600, `"3",-4`), hashRow("5", 600, "3.0 ,4"), hashRow("5", 600, "3,18446744073709551616"), hashRow("5", 600, "3,04"), hashRow("5", 600, ""),
		hashRow("5", 600, strings.Repeat("[", 10_001)+strings.Repeat("]", 10_001)), hashRow("-5", 600, "3,4"),
		"{\n", "{}\n", "{} {}\n", "[]\n", "\n", "# a remark\n", "{\"timestamp\":5,\r\"input_length\":1}\n", strings.TrimSpace(good) + "\r\n",
	} {
		for _, skipBad := range []bool{false, true} {
			read := func(space string) []any {
				lines := []string{good, good, odd, good, good, hashRow("7", -1, "1")}
				text := strings.ReplaceAll(strings.Join(lines, ""), "}\n", "}"+space+"\n")
				tr, err := OpenWith(t.Context(), []string{"-"}, strings.NewReader(text), Options{SkipBad: skipBad})
				if err != nil {
					return []any{err.Error()}
				}
				defer tr.Close()
				return []any{recordsOf(t, tr), tr.Warnings()}
			}
			if plain, spaced := read(""), read(" "); !reflect.DeepEqual(plain, spaced) {
				t.Errorf("with the line %.80q, skipping %v:\n%v\n%v", odd, skipBad, plain, spaced)
			}
		}
	}
}

func BenchmarkOpenHashTrace(b *testing.B) {
	const n = 20_000
	var text strings.Builder
	for i := range n {
		text.WriteString(hashRow(fmt.Sprint(i), 24*512, strings.Repeat(fmt.Sprint(i, ", "), 23)+"0"))
	}
	b.SetBytes(int64(text.Len()))
	for b.Loop() {
		tr, err := Open(b.Context(), []string{"-"}, strings.NewReader(text.String()))
		if err != nil {
			b.Fatal(err)
		}
		tr.Close()
	}
}
