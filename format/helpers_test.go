package format

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
)

var encodings = map[string]Encoding{"jsonl": JSONL, "zstd": Zstd, "parquet": Parquet}

func eachEncoding(t *testing.T, test func(*testing.T, Encoding)) {
	for name, enc := range encodings {
		t.Run(name, func(t *testing.T) { test(t, enc) })
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func request(n int) *Record {
	id := uuid.MustParse("01900000-0000-7000-8000-000000000000")
	binary.BigEndian.PutUint32(id[12:], uint32(n))
	return &Record{V: Version, ID: id, Kind: "request", Arrival: int64(n)}
}

func encode(t testing.TB, enc Encoding, records ...*Record) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := must(NewWriter(&buf, enc))
	for _, r := range records {
		if err := w.Write(r); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

// readAll returns the records before the first error, which is nil at a clean end.
func readAll(in io.Reader) ([]*Record, error) {
	r, err := NewReader(in)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var records []*Record
	for {
		rec, err := r.Read()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err != nil {
			return records, err
		}
		records = append(records, rec)
	}
}

func wantRecords(t testing.TB, data []byte, want ...*Record) {
	t.Helper()
	got, err := readAll(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(want, got) {
		t.Fatalf("records differ (-want +got):\n%s", cmp.Diff(want, got))
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error = %v, want it to mention %q", err, part)
		}
	}
}

// randomRecord sets fields by reflection, so that one missing from the table of
// stored fields fails a round trip.
func randomRecord(rng *rand.Rand, n int) *Record {
	r := new(Record)
	randomize(rng, reflect.ValueOf(r).Elem())
	r.V, r.ID, r.Kind = Version, request(n).ID, "request"
	r.Clock = oneOf(rng, "", "utc", "relative", "none")
	if r.Gap != nil {
		r.Kind = "gap"
	}
	return r
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func randomize(rng *rand.Rand, v reflect.Value) {
	switch p := v.Addr().Interface().(type) {
	case *uuid.UUID:
	case *string:
		*p = oneOf(rng, "", "chat", "null", "é 你 🙂", "<a&b>\u2028", "\"\\\n\x00\x7f", `,"body":{}}`)
	case *int, *int64:
		v.SetInt(oneOf(rng, 0, 1, -1, math.MaxInt64, math.MinInt64, rng.Int64()))
	case *float64:
		*p = oneOf(rng, 0, 1, 0.1, 1e-300, math.MaxFloat64, rng.NormFloat64())
	case *bool:
		*p = rng.IntN(2) == 0
	case *[]uint64:
		*p = oneOf(rng, nil, []uint64{}, []uint64{0}, []uint64{math.MaxUint64, 1 << 63, rng.Uint64()})
	case *json.RawMessage:
		*p = oneOf(rng, nil, []byte(`{}`), []byte(`0`), []byte(`"a  b\\"`), []byte(`{"a":1,"body":{"b":2}}`),
			[]byte(`{"z":"<&> \" \u00e9 é\n","seed":9007199254740993,"a":[1.50,1e400,null]}`))
	default:
		if v.Kind() == reflect.Struct {
			for i := range v.NumField() {
				randomize(rng, v.Field(i))
			}
		} else if rng.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			randomize(rng, v.Elem())
		}
	}
}

// agentTraffic interleaves conversations whose every turn repeats the one before
// and adds turnBytes of base64 hashes. It also returns the bytes that are new.
func agentTraffic(conversations, turns, turnBytes int) (records []*Record, fresh int) {
	source := rand.NewChaCha8([32]byte{})
	history := make([][]byte, conversations)
	hashes := make([]byte, turnBytes*3/4)
	for range turns {
		for _, c := range rand.New(source).Perm(conversations) {
			_, _ = source.Read(hashes)
			history[c] = fmt.Appendf(history[c], `{"role":"user","content":"%s"},`, base64.StdEncoding.EncodeToString(hashes))
			fresh += turnBytes
			r := request(len(records))
			r.Body = fmt.Appendf(nil, `{"messages":[%s{}]}`, history[c])
			records = append(records, r)
		}
	}
	return records, fresh
}
