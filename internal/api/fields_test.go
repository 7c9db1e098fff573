package api

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestEveryRowIsWholeAndTheOnlyOneOfItsNameInItsAPIs(t *testing.T) {
	taken := map[string]apiSet{}
	for _, f := range requestFields {
		switch {
		case f.apis == 0, f.effect == 0, f.record.kind == 0:
			t.Errorf("%s: a row needs its APIs, its effect and what is recorded", f.name)
		case (f.effect == credential || f.effect == noEffect) && f.record.kind != isLeftOut:
			t.Errorf("%s: there is no reason to record it", f.name)
		case f.effect == namesSession && (f.record.kind != isPseudonym || f.apis != inAll):
			t.Errorf("%s: a session's id is a pseudonym, in every API", f.name)
		}
		for _, name := range f.names() {
			if taken[name]&f.apis != 0 {
				t.Errorf("%s has two rows for one API", name)
			}
			taken[name] |= f.apis
		}
	}
	var covered apiSet
	for _, a := range all {
		if a.set == 0 || covered&a.set != 0 {
			t.Errorf("%s has no bit of its own", a.Name)
		}
		covered |= a.set
	}
	same(t, "all APIs", covered, inAll)
}

const clientsText = "CLIENTS_TEXT"

// trialValues has something for every field to take: plain values, the APIs'
// words, and the members of the sample bodies.
func trialValues(t *testing.T) []string {
	text := strconv.Quote(clientsText)
	values := []string{
		`true`, `false`, `1`, `2`, text, `[` + text + `]`, `{` + text + `:true}`, `{"type":"object"}`, `{"type":"json_object"}`,
		`{"session_id":` + text + `}`, `{"effort":"low","x":` + text + `}`, `{"effort":` + text + `}`,
		`{"enable_thinking":true}`, `{"thinking":` + text + `}`, `{"json":{"type":"object"}}`, `{"regex":` + text + `}`,
		`{"type":"enabled","budget_tokens":2000,"x":` + text + `}`, `[` + text + `,"` + includeLogprobs + `"]`,
	}
	for _, words := range vocabulary {
		for _, word := range words {
			values = append(values, strconv.Quote(word))
		}
	}
	bodies := []string{richChat}
	for _, a := range all {
		bodies = append(bodies, string(sampleBody(t, a)))
	}
	for _, body := range bodies {
		for _, member := range gjson.Parse(body).Map() {
			values = append(values, member.Raw)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// withMember is a small request with tools, and then one more member.
func withMember(a *API, name, value string) []byte {
	r := a.Prompt("hello")
	r.Tools = []Tool{{Name: "f"}}
	body := strings.TrimSuffix(string(r.Encode()), "}")
	return fmt.Appendf(nil, `%s,%q:%s}`, body, name, value)
}

// recorded is what parsing makes of a body, by the part of a record that is made from it.
type recorded struct{ shape, redact, ids string }

func recordedOf(a *API, body []byte) (found recorded, ok bool) {
	r, err := a.Parse(body)
	readable, _ := a.ParseReadable(body)
	if err != nil {
		return recorded{}, false
	}
	return recorded{string(r.Encode()), string(readable.Encode()), r.CacheSalt + r.Session + r.PreviousID}, true
}

func TestEveryFieldIsRecordedAsItsRowStates(t *testing.T) {
	values := trialValues(t)
	for name, rows := range fieldsByName {
		reached := map[*field]bool{}
		for _, a := range all {
			f := findField(name, a.set)
			plain, _ := recordedOf(a, withMember(a, "unknown", "1"))
			for _, value := range values {
				got, ok := recordedOf(a, withMember(a, name, value))
				if !ok || got == plain {
					continue
				}
				reached[f] = true
				if problem := checkTreatment(f, got, plain); problem != "" {
					t.Errorf("%s in %s, as %s: %s", name, a.Name, value, problem)
				}
			}
		}
		for _, f := range rows {
			if !reached[f] && f.record.kind != isLeftOut {
				t.Errorf("%s should be recorded, but none of the trial values is", name)
			}
		}
	}
}

// checkTreatment judges a field that made a difference.
func checkTreatment(f *field, got, plain recorded) (problem string) {
	switch {
	case f == nil, f.record.kind == isLeftOut:
		return "it is recorded, and no row says so"
	case f.record.kind == isKept && strings.Contains(got.shape, clientsText):
		return "a setting holds the client's text"
	case f.record.kind == isRedactOnly && got.shape != plain.shape:
		return "it is in shape mode's body"
	case f.record.kind == isPseudonym && got.redact != plain.redact:
		return "an id is in the body"
	}
	return ""
}

// Audit reports any other key or word in a shape record as stray text.
func TestAuditKnowsEveryWordOfASetting(t *testing.T) {
	var check func(name string, v gjson.Result)
	check = func(name string, v gjson.Result) {
		if !IsField(name) || v.Type == gjson.String && !IsVocabulary(name, v.Str) {
			t.Errorf("vocabulary.go lacks %q: %s", name, v.Raw)
		}
		for key, inner := range v.Map() {
			check(key, inner)
		}
	}
	values := trialValues(t)
	for _, f := range requestFields {
		if f.record.kind == isKept {
			for _, value := range values {
				check(f.name, gjson.Parse(f.record.keep(gjson.Parse(value))))
			}
		}
	}
}

func TestEveryFieldThatWeWriteHasARow(t *testing.T) {
	for _, a := range all {
		r, err := a.ParseReadable(sampleBody(t, a))
		if err != nil {
			t.Fatal(err)
		}
		r.Stream, r.MaxTokens, r.Choices, r.Seed, r.Format = true, 5, 2, "1", "json_object"
		f := Fields{}
		f.SetModel("m")
		f.SetCacheSalt("s")
		f.SetStream(true)
		f.SetGreedy()
		f.SetOutput(5, ForceMinTokens)
		for _, body := range [][]byte{r.Encode(), a.Edit(r.Encode(), f)} {
			for name := range gjson.ParseBytes(body).Map() {
				if findField(name, a.set) == nil {
					t.Errorf("%s is written to %s, and has no row for it", name, a.Name)
				}
			}
		}
	}
}

func TestEditsRemoveWhatTheRowsSay(t *testing.T) {
	body := []byte(`{"api_key":"k","api_base":"u","stop":"s","top_k":1,"background":true,"user":"u"}`)
	for gone, edit := range map[string]func(Fields){
		"api_key":  Fields.DropCredentials,
		"api_base": Fields.DropRouting,
		"stop":     func(f Fields) { f.SetOutput(1, ForceLimit) },
		"top_k":    Fields.SetGreedy,
	} {
		for _, a := range []*API{Chat, Responses} {
			f := Fields{}
			edit(f)
			edited := a.Edit(body, f)
			for name := range gjson.ParseBytes(body).Map() {
				want := name != gone && (name != "background" || a != Responses)
				same(t, fmt.Sprintf("%s in %s, without %s", name, a.Name, gone), gjson.GetBytes(edited, name).Exists(), want)
			}
		}
	}
}

func TestAnEffortThatCannotBeKeptIsNoted(t *testing.T) {
	for _, c := range []struct {
		api          *API
		member, lost string
	}{
		{Chat, `"reasoning_effort":"ultra"`, "reasoning_effort"},
		{Chat, `"reasoning":{"effort":"ultra"}`, "reasoning"},
		{Chat, `"reasoning":{"enabled":false}`, "reasoning"},
		{Messages, `"thinking":{"type":"deep"}`, "thinking"},
		{Messages, `"output_config":{"effort":"ultra"}`, "output_config"},
		{Chat, `"reasoning":{"effort":"low","summary":"auto"}`, ""},
		{Chat, `"reasoning":{"effort":null,"summary":"auto"}`, ""},
		{Chat, `"reasoning":{}`, ""},
		{Messages, `"thinking":{"type":"adaptive"}`, ""},
		{Messages, `"output_config":{"format":{"type":"json_object"}}`, ""},
	} {
		lost := ""
		for _, o := range parse(t, c.api, `{"messages":[{"role":"user","content":"a"}],`+c.member+`}`).Omitted {
			if lost += o.Name; o.Loss() != OfPrompt {
				t.Errorf("%s: the loss is %d", c.member, o.Loss())
			}
		}
		same(t, c.member, lost, c.lost)
	}
}
