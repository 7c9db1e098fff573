package sanitize_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/privacy/audit"
	"github.com/tokentape/tokentape/internal/privacy/share"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/sanitize"
)

func newRedactor(options ...sanitize.Option) *sanitize.Sanitizer {
	return must(sanitize.New(testKey, "redact", options...))
}

func chat(body string) *format.Record {
	return &format.Record{ID: uuid.New(), Kind: "request", API: "chat", Model: "m", Body: []byte(body)}
}

// textOnly is everyField, with personal data everywhere and nothing that falls back to shape.
func textOnly(api string) *format.Record {
	body := strings.NewReplacer("SCHEMA", everyKeyword, `,[#]]`, `]`, `,{"type":"@","@":"@"},{"type":"image_url","image_url":{"url":"@"}}`, "").Replace(everyField)
	body = strings.NewReplacer("#/", "#/", "@", "jane@example.org", "#", "4111111111111111").Replace(body)
	r := chat(body)
	r.API, r.Model, r.Session, r.ResponseID = api, "", "jane", "jane"
	r.Reply = []byte(`{"choices":[{"role":"assistant","content":"jane@example.org","reasoning":"jane@example.org",
		"tool_calls":[{"function":{"name":"f","arguments":"{\"to\":\"jane\\u0040example.org\"}"}}]}]}`)
	return r
}

func findings(r *format.Record) []*audit.Finding {
	auditor := must(audit.New(nil))
	auditor.Add(r)
	return auditor.Report().Findings
}

func TestNoPersonalDataSurvivesRedactMode(t *testing.T) {
	for _, api := range []string{"chat", "completions"} {
		in := textOnly(api)
		out := newRedactor().Record(in)
		if text := string(must(json.Marshal(out))); out.Mode != "redact" || strings.Contains(text, "jane") || strings.Contains(text, "4111") {
			t.Errorf("%s: %s", api, text)
		}
		if len(findings(in)) == 0 || len(findings(out)) > 0 {
			t.Errorf("%s: the audit has %d findings before and %d after", api, len(findings(in)), len(findings(out)))
		}
		if diff := cmp.Diff(out, newRedactor().Record(out)); diff != "" {
			t.Errorf("%s: a second pass changed the record: %s", api, diff)
		}
	}
}

func TestRedactModeKeepsWhatDecidesTheAnswer(t *testing.T) {
	for _, body := range []string{
		`{"model":"m","messages":[{"role":"user","name":"editor","content":"hi"}],` +
			`"tools":[{"type":"function","function":{"name":"f","description":"d","parameters":{"maximum":5},"strict":true}}],"seed":7,` +
			`"response_format":{"type":"json_schema","json_schema":{"name":"n","schema":{"title":"t"},"strict":true}},"stop":["END"]}`,
		`{"model":"m","messages":[{"role":"user","content":"hi"}],"stop":"END","structured_outputs":{"choice":["a","b"]},"temperature":0}`,
	} {
		unknown := `{"user":"u","api_key":"k","metadata":{"a":"b"},` + body[1:]
		if got := string(newRedactor().Record(chat(unknown)).Body); got != body {
			t.Errorf("got  %s\nwant %s", got, body)
		}
	}
}

func TestWhatCannotBeRedactedFallsBackToShape(t *testing.T) {
	image := chat(`{"stop":"x","messages":[{"role":"user","name":"x","content":[{"type":"image_url","image_url":{"url":"data:,x"}}]}]}`)
	tokens := &format.Record{Kind: "request", API: "completions", Body: []byte(`{"prompt":[1,2,3]}`)}
	for _, in := range []*format.Record{image, tokens} {
		if diff := cmp.Diff(shaper.Record(in), newRedactor().Record(in)); diff != "" {
			t.Error(diff)
		}
	}

	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	s, in := newRedactor(sanitize.WithPresidio(t.Context(), server.URL)), textOnly("chat")
	if !reflect.DeepEqual(s.Record(in), shaper.Record(in)) || s.Err() == nil {
		t.Errorf("with a failing analyzer, the record is not shape, or the error is %v", s.Err())
	}
}

func TestALaterPassKeepsTheSession(t *testing.T) {
	in := textOnly("chat")
	direct, raw := shaper.Record(in), must(sanitize.New(testKey, "raw")).Record(in)
	later := shaper.Record(newRedactor().Record(raw))
	if later.Session != direct.Session || later.ResponseID != direct.ResponseID || later.CacheSalt != direct.CacheSalt || audit.HasStrayText(later) {
		t.Errorf("got %s", must(json.Marshal(later)))
	}
}

type records []*format.Record

func (r records) Len() int                         { return len(r) }
func (r records) At(i int) (*format.Record, error) { return r[i], nil }

func (r records) through(change func(*format.Record) *format.Record) (changed records) {
	for _, record := range r {
		changed = append(changed, change(record))
	}
	return changed
}

// agentRequests makes a request of the messages before each assistant message of the tau-bench runs.
func agentRequests(t testing.TB) (requests records) {
	const name = "taubench_airline_gpt4o_first50.json"
	if os.Getenv("TOKENTAPE_TEST_DATA") == "" {
		t.Skip("set TOKENTAPE_TEST_DATA to a folder that holds " + name)
	}
	var runs []struct{ Traj []json.RawMessage }
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(os.Getenv("TOKENTAPE_TEST_DATA"), name))), &runs); err != nil {
		t.Fatal(err)
	}
	for _, run := range runs {
		for i, message := range run.Traj {
			if strings.Contains(string(message), `"role":"assistant"`) {
				r := chat(`{"model":"m","messages":` + string(must(json.Marshal(run.Traj[:i]))) + `}`)
				r.Mode, r.BodyState, r.Clock, r.Arrival = "raw", "complete", "utc", int64(len(requests))*1e6
				requests = append(requests, r)
			}
		}
	}
	return requests
}

func TestPrefixReuseSurvivesRedactingAndSharing(t *testing.T) {
	describe := func(r records) *inspect.Profile { return inspect.Describe(must(workload.Load(t.Context(), r)), nil) }
	raw := agentRequests(t)
	redacted, shaped := raw.through(newRedactor().Record), raw.through(shaper.Record)
	before, after := describe(raw), describe(redacted)
	t.Logf("%d requests: prefix reuse %.5f raw, %.5f redacted", len(raw), *before.PrefixReuse, *after.PrefixReuse)
	if moved := *after.PrefixReuse - *before.PrefixReuse; moved <= -0.01 || moved >= 0.01 || after.Sessions != before.Sessions {
		t.Errorf("reuse moved by %v, and sessions from %d to %d", moved, before.Sessions, after.Sessions)
	}
	if reflect.DeepEqual(findings(raw[10]), findings(redacted[10])) {
		t.Error("nothing was redacted")
	}
	kept, shared := describe(shaped), describe(shaped.through(must(share.New()).Record))
	if *kept.PrefixReuse != *shared.PrefixReuse || kept.Sessions != shared.Sessions {
		t.Errorf("sharing moved reuse from %v to %v", *kept.PrefixReuse, *shared.PrefixReuse)
	}
}

// Whole records, from JSON to JSON, starting each time with nothing seen.
func BenchmarkRedact(b *testing.B) {
	requests, size := agentRequests(b), 0
	for _, r := range requests {
		size += len(r.Body)
	}
	b.SetBytes(int64(size))
	for b.Loop() {
		requests.through(newRedactor().Record)
	}
}
