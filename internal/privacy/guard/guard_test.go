package guard

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/sanitize"
)

func newGuard(t *testing.T, mode string) *Guard {
	sanitizer, err := sanitize.New(sanitize.NewKey(), mode)
	if err != nil {
		t.Fatal(err)
	}
	return &Guard{Mode: mode, Sanitizer: sanitizer}
}

func completion(mode, prompt string) *format.Record {
	return &format.Record{Kind: "request", API: "completions", Mode: mode, Body: []byte(`{"prompt":` + prompt + `}`)}
}

func TestARecordThatOnlyClaimsToBeShapeIsRefused(t *testing.T) {
	for _, mode := range []string{"shape", "redact"} {
		out, err := newGuard(t, mode).Record(completion("shape", `"private words"`))
		if out != nil || err == nil || strings.Contains(err.Error(), "private") {
			t.Errorf("%s mode gives %v and the error %v", mode, out, err)
		}
	}
}

func TestOnlyWhatCouldNotBeRedactedCountsAsFallenBack(t *testing.T) {
	shaped, err := newGuard(t, "shape").Record(completion("raw", `"text"`))
	if err != nil {
		t.Fatal(err)
	}
	g := newGuard(t, "redact")
	for _, in := range []*format.Record{completion("raw", `"text"`), completion("raw", `[1,2]`), shaped, {Kind: "gap"}} {
		if _, err := g.Record(in); err != nil {
			t.Fatal(err)
		}
	}
	if g.Redact != 1 || g.Shape != 2 || g.FellBack != 1 {
		t.Errorf("%d redacted, %d as shape, %d fell back; want 1, 2 and 1", g.Redact, g.Shape, g.FellBack)
	}
}
