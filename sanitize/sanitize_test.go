package sanitize_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/sanitize"
)

const secret = "the key of the tests and golden files"

var (
	testKey = must(sanitize.ParseKey(secret))
	shaper  = must(sanitize.New(testKey, "shape"))
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Both are too long to turn up in a hash by chance.
const canary, canaryNumber = "CanaryCanary", "918273645546"

const everyField = `{"model":"@","prompt":["@",[#]],"suffix":"@","user":"@","seed":#,"stop":["@"],"logit_bias":{"#":1},"@":"@",
 "cache_salt":"@","session_id":"@","metadata":{"@":"@"},"max_tokens":#,"n":#,"temperature":0.#,"top_k":#,"priority":#,
 "reasoning_effort":"@","chat_template_kwargs":{"@":"@","thinking":true},"guided_choice":["@"],"stream":true,
 "tool_choice":{"type":"function","function":{"name":"@"}},
 "response_format":{"type":"json_schema","json_schema":{"name":"@","schema":SCHEMA}},
 "tools":[{"type":"function","function":{"name":"@","description":"@","parameters":SCHEMA}}],
 "messages":[{"role":"@","name":"@","content":"@"},
  {"role":"user","content":["@",{"type":"text","text":"@"},{"type":"@","@":"@"},{"type":"image_url","image_url":{"url":"@"}}]},
  {"role":"assistant","content":null,"reasoning":"@","tool_calls":[{"id":"@","function":{"name":"@","arguments":"{\"@\":#}"}}]},
  {"role":"tool","tool_call_id":"@","content":"@"}]}`

const everyKeyword = `{"type":["object","@"],"title":"@","@":"@","required":["@"],"$defs":{"@":{"const":#}},"additionalProperties":false,
 "properties":{"@":{"anyOf":[{"$ref":"#/$defs/@"},{"$ref":"@"},{"enum":["@",#,{"@":1}]},{"items":{"pattern":"@","maximum":#,"default":"@"}}]}}}`

// scramble swaps some values for canaries of another type, or wraps them.
func scramble(random *rand.Rand, value any) any {
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			v[key] = scramble(random, v[key])
		}
	case []any:
		for i := range v {
			v[i] = scramble(random, v[i])
		}
	}
	if others := []any{canary, json.Number(canaryNumber), []any{value}, map[string]any{canary: value}, nil}; random.IntN(15) == 0 {
		return others[random.IntN(len(others))]
	}
	return value
}

func TestNoInputSurvivesShapeMode(t *testing.T) {
	body := strings.ReplaceAll(everyField, "SCHEMA", everyKeyword)
	body = strings.NewReplacer("#/", "#/", "@", canary, "#", canaryNumber).Replace(body)
	understood := 0
	for seed := range uint64(200) {
		var fields map[string]any
		decoder := json.NewDecoder(strings.NewReader(body))
		if decoder.UseNumber(); decoder.Decode(&fields) != nil {
			t.Fatal("the body is not JSON")
		}
		var value any = fields
		if seed >= 2 {
			value = scramble(rand.New(rand.NewPCG(seed, 0)), fields)
		}
		in := &format.Record{
			Kind: "request", API: []string{"chat", "completions"}[seed%2], Body: must(json.Marshal(value)),
			Reply:   must(json.Marshal(map[string]any{"choices": fields["messages"]})),
			Session: canary, ParentSession: canary, ResponseID: canary, PreviousResponseID: canary, CacheSalt: canary,
		}
		before := string(must(json.Marshal(in)))
		out := shaper.Record(in)
		if text := string(must(json.Marshal(out))); strings.Contains(text, canary[:9]) || strings.Contains(text, canaryNumber[:9]) {
			t.Fatalf("seed %d leaks: %s", seed, text)
		}
		if string(must(json.Marshal(in))) != before || !reflect.DeepEqual(out, shaper.Record(out)) {
			t.Fatalf("seed %d: the input changed, or a second pass changed the output", seed)
		}
		if out.BodyState == "complete" {
			understood++
		}
	}
	if understood < 150 {
		t.Errorf("only %d bodies were understood", understood)
	}
}

func TestRawModeDropsOnlySecrets(t *testing.T) {
	const kept = `{"prompt":"caf\u00e9","seed":12345678901234567890`
	out := must(sanitize.New(testKey, "raw")).Record(&format.Record{
		API: "completions", Body: []byte(kept + `,"api_key":"sk-1","cache_salt":"tenant"}`),
	})
	if want := fmt.Sprintf(`%s,"cache_salt":%q}`, kept, out.CacheSalt); string(out.Body) != want || len(out.CacheSalt) != 16 {
		t.Errorf("got %s, want %s", out.Body, want)
	}
}

func TestABodyThatIsNotUnderstoodIsDropped(t *testing.T) {
	for _, mode := range []string{"shape", "raw"} {
		for api, body := range map[string]string{"chat": `{"messages":[{"content":"cut`, "completions": "{\"prompt\":\"\xff\"}", "future": `{"prompt":"a"}`} {
			out := must(sanitize.New(testKey, mode)).Record(&format.Record{API: api, Body: []byte(body), Reply: []byte(`{}`)})
			if out.Body != nil || out.Reply != nil || out.BodyState != "unparsed" {
				t.Errorf("%s, %s: got %+v", mode, api, out)
			}
		}
	}
}

func TestKeysShareNothing(t *testing.T) {
	in := &format.Record{API: "completions", Model: "m", Session: "s", Body: []byte(`{"prompt":"hello"}`)}
	a, b := shaper.Record(in), must(sanitize.New(sanitize.NewKey(), "")).Record(in)
	if a.KeyID == b.KeyID || a.Session == b.Session || string(a.Body) == string(b.Body) || b.Mode != "shape" {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestNewRefusesWhatWouldNotSanitize(t *testing.T) {
	if _, err := sanitize.New(sanitize.Key{}, "shape"); err == nil {
		t.Error("the zero key is accepted")
	}
	if _, err := sanitize.New(testKey, "Shape"); err == nil {
		t.Error("an unknown mode is accepted")
	}
}
