package redact

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"
)

// testdata/interop runs the real analyzer. This one finds one name and one
// address, and counts in code points as that does.
func TestAnalyzed(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		var asked struct{ Text string }
		_ = json.NewDecoder(r.Body).Decode(&asked)
		spans := []presidioSpan{}
		for value, kind := range map[string]string{"Zoë Ray": "PERSON", "at zoe@example.org": "LOCATION", "today": "DATE_TIME"} {
			if before, _, found := strings.Cut(asked.Text, value); found {
				start := utf8.RuneCountInString(before)
				spans = append(spans, presidioSpan{kind, start, start + utf8.RuneCountInString(value)})
			}
		}
		_ = json.NewEncoder(w).Encode(spans)
	}))
	defer server.Close()
	analyze, _ := Presidio(t.Context(), server.URL+"/analyze/")
	r := newRedactor(t, "")

	for _, padding := range []string{"😀 ", strings.Repeat("é", presidioMaxText/2-2)} {
		want := padding + r.standIn("PERSON", "Zoë Ray") + `\n` + r.standIn("LOCATION", "at") + " " + r.Text("zoe@example.org") + " today"
		for range 2 {
			if got, err := r.Analyzed(padding+`Zo\u00eb Ray\nat zoe@example.org today`, analyze); got != want {
				t.Errorf("got %q, %v", strings.TrimPrefix(got, padding), err)
			}
		}
	}
	if n := calls.Load(); n != 3 {
		t.Errorf("%d calls for three distinct pieces", n)
	}
}

func TestAnalyzerFailures(t *testing.T) {
	for _, c := range []struct {
		status       int
		answer, want string
	}{
		{500, `{"error":"Hidden"}`, "status 500"},
		{307, ``, "status 307"},
		{200, `null`, "not a list"},
		{200, `<html>Hidden`, "not a list"},
		{200, `[{"entity_type":"PERSON","start":0,"end":7}]`, "does not fit"},
		{200, `[{}]`, "does not fit"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.answer)
		}))
		analyze, _ := Presidio(t.Context(), server.URL)
		got, err := newRedactor(t, "").Analyzed("Hidden", analyze)
		if server.Close(); got != "" || err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "Hidden") {
			t.Errorf("%s: got %q, %v", c.answer, got, err)
		}
	}
}
