package share

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/audit"
	"github.com/tokentape/tokentape/sanitize"
)

const body = `{"model":"acme/70b","seed":5,"cache_salt":"tenant","tool_choice":{"function":{"name":"f"}},
 "tools":[{"function":{"name":"f","parameters":{"$defs":{"d":{"enum":["e"]}},"properties":{"p":{"$ref":"#/$defs/d"}}}}}],
 "messages":[{"role":"user","content":"to\njane@example.org, 4111111111111111, 10.0.0.1 and password=hunter22"}]}`

// Hashes, pseudonyms, stand-ins and absolute times.
var identifier = regexp.MustCompile(`\d+:[\w-]{11,}|n?[0-9a-f]{10,}|\d{3}(\.\d+){3}|"seed":\d{4,}`)

func TestNothingLinksASharedRecordToItsSource(t *testing.T) {
	for _, mode := range []string{"shape", "redact"} {
		sanitizer, _ := sanitize.New(sanitize.NewKey(), mode)
		in := sanitizer.Record(&format.Record{
			ID: uuid.Must(uuid.NewV7()), Kind: "request", API: "chat", Clock: "utc", Arrival: 1_800_000_000_000_000,
			Model: "acme/70b", Source: "acme-1", Class: "acme", Path: "/acme", Session: "s", ParentSession: "s", ResponseID: "r", PreviousResponseID: "r",
			Body: []byte(body), Reply: []byte(`{"choices":[{"content":"jane@example.org"}]}`),
			Prefix: &format.Prefix{Scope: "acme", IDs: []uint64{1234567890123}},
		})
		s, err := New()
		if err != nil {
			t.Fatal(err)
		}
		out, twin := s.Record(in), s.Record(in)
		before, _ := json.Marshal(in)
		after, err := json.Marshal(out)
		identifiers := identifier.FindAllString(string(before), -1)
		if err != nil || len(identifiers) < 12 || audit.HasStrayText(out) {
			t.Fatalf("%s: %v, with %d identifiers in %s", mode, err, len(identifiers), after)
		}
		for _, old := range append(identifiers, "acme") {
			if strings.Contains(string(after), old) {
				t.Errorf("%s: %s is still in %s", mode, old, after)
			}
		}
		if out.ID == twin.ID || out.ID.Version() != 7 || out.Session != out.ParentSession || out.ResponseID != out.PreviousResponseID {
			t.Errorf("%s: ids in %s", mode, after)
		}
		twin.ID = out.ID
		if again, _ := json.Marshal(twin); string(again) != string(after) {
			t.Errorf("%s: equal records differ:\n%s\n%s", mode, after, again)
		}
	}
}

func TestGapsMoveWithTheRequests(t *testing.T) {
	s, _ := New()
	s.Record(&format.Record{Clock: "utc", Arrival: 1000})
	got := s.Record(&format.Record{Kind: "gap", Clock: "utc", Arrival: 1500, Gap: &format.Gap{Count: 2, From: 1500, To: 1700}})
	if got.Clock != "relative" || got.Arrival != 500 || *got.Gap != (format.Gap{Count: 2, From: 500, To: 700}) {
		t.Errorf("got %+v, %+v", got, got.Gap)
	}
}
