//go:build unix

package segment

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/format"
)

const shippedStem = "20260102T150405Z-3fa91c07b2d4-00000"

// closedOver returns a Store with no work of its own going on, and then makes files.
func closedOver(t *testing.T, names string, encodings ...format.Encoding) *Store {
	s := openIn(t.TempDir(), 0, encodings...)
	check(t, s.Close())
	for name := range strings.FieldsSeq(names) {
		check(t, os.WriteFile(filepath.Join(s.options.Dir, shippedStem+name), []byte("12345"), 0o600))
	}
	return s
}

func wantShipping(t *testing.T, s *Store, refuse, wantSent, wantLeft string) {
	t.Helper()
	var sent, left []string
	err := s.Ship(func(key string, _ *os.File) error {
		name := strings.TrimPrefix(key, "date=2026-01-02/"+shippedStem)
		if name == refuse {
			return errors.New("refused")
		}
		sent = append(sent, name)
		return nil
	})
	for _, e := range must(os.ReadDir(s.options.Dir)) {
		left = append(left, strings.TrimPrefix(e.Name(), shippedStem))
	}
	if !slices.Equal(sent, strings.Fields(wantSent)) || !slices.Equal(left, strings.Fields(wantLeft)) || (err != nil) != (refuse != "") {
		t.Errorf("sent %q and left %q with error %v; want %q and %q", sent, left, err, wantSent, wantLeft)
	}
}

func TestASealedFileIsSentOnceAndStaysUntilItIsCopied(t *testing.T) {
	s := closedOver(t, "1.jsonl.zst 1.parquet 2.jsonl.zst 2.parquet.partial 3.open.jsonl.zst 4.txt")
	const unfinished = "2.jsonl.zst 2.parquet.partial 3.open.jsonl.zst 4.txt"
	wantShipping(t, s, "", "1.jsonl.zst 1.parquet 2.jsonl.zst", unfinished)
	wantShipping(t, s, "", "", unfinished)
	copied := filepath.Join(s.options.Dir, shippedStem+"2.parquet")
	check(t, os.Rename(copied+partialMark, copied))
	wantShipping(t, s, "", "2.parquet", "3.open.jsonl.zst 4.txt")
}

func TestJSONLThatWasNotAskedForIsSentOnlyAsTheLastOfItsRecords(t *testing.T) {
	s := closedOver(t, "1.jsonl.zst 1.parquet.partial 2.jsonl.zst", format.Parquet)
	wantShipping(t, s, "", "2.jsonl.zst", "1.jsonl.zst 1.parquet.partial")
}

func TestARefusedFileIsKeptAndHoldsUpNoOther(t *testing.T) {
	s := closedOver(t, "1.parquet 2.parquet 3.parquet")
	wantShipping(t, s, "2.parquet", "1.parquet", "2.parquet 3.parquet")
	if b := s.Backlog(); b.Files != 2 || b.Bytes != 10 || b.Oldest.IsZero() {
		t.Errorf("backlog %+v", b)
	}
	wantShipping(t, s, "2.parquet", "3.parquet", "2.parquet")
	wantShipping(t, s, "", "2.parquet", "")
	if b := s.Backlog(); b != (Backlog{}) {
		t.Errorf("backlog %+v", b)
	}
}

func TestAFileThatAnotherReplicaIsSendingIsLeftToIt(t *testing.T) {
	s := closedOver(t, "1.parquet 2.parquet")
	defer must(claim(filepath.Join(s.options.Dir, shippedStem+"1.parquet"), 0, false)).Close()
	wantShipping(t, s, "", "2.parquet", "1.parquet")
}

func TestASegmentForShippingEndsAtMidnightUTC(t *testing.T) {
	late := time.Date(2030, 1, 31, 18, 59, 59, 0, time.FixedZone("", -5*3600))
	if !overnight(late, late.Add(time.Second)) || overnight(late.Add(time.Second), late.Add(24*time.Hour)) {
		t.Error("the day does not turn at midnight UTC")
	}
	s := must(Open(Options{Dir: t.TempDir(), Encodings: []format.Encoding{format.JSONL}, RotateEvery: 100 * time.Hour, Shipping: true, Log: slog.New(slog.DiscardHandler)}))
	add(s, 1)
	s.open.began = s.open.began.Add(-24 * time.Hour)
	if s.Rotate(); s.open != nil {
		t.Error("yesterday's segment is still open")
	}
	check(t, s.Close())
}
