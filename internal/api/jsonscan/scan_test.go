package jsonscan

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// awkwardText has quotes and runs of backslashes at every distance from each other.
func awkwardText(random *rand.Rand) string {
	pieces := []string{`\"`, `\"`, `\\`, `\\`, `\n`, `\/`, "a", "é", "{", "]", ",", `\u00e9`, `\ud83d\ude00`, `\ud83d`, `\ude00`, "seven b", strings.Repeat("long ", 9)}
	var text string
	for range random.IntN(12) {
		text += pieces[random.IntN(len(pieces))]
	}
	return `"` + text + `"`
}

func awkwardJSON(random *rand.Rand, depth int) string {
	var items []string
	kind := random.IntN(min(5, 3+depth))
	for range random.IntN(4) * (kind / 3) {
		item := awkwardJSON(random, depth-1)
		if kind == 3 {
			item = awkwardText(random) + " :" + item
		}
		items = append(items, item+[]string{"", " \r\n"}[random.IntN(2)])
	}
	list := strings.Join(items, ",")
	return []string{awkwardText(random), awkwardText(random), []string{"-1.5e3", "null", "true", "false"}[random.IntN(4)], "{" + list + "}", "[" + list + "]"}[kind]
}

// decoded builds what encoding/json would, and checks each value's place.
func decoded(t *testing.T, whole string, v gjson.Result) any {
	if !strings.HasPrefix(whole[v.Index:], v.Raw) {
		t.Fatalf("%s is not at %d in %s", v.Raw, v.Index, whole)
	}
	object, array := map[string]any{}, []any{}
	for name, value := range Members(v) {
		object[name] = decoded(t, whole, value)
	}
	for value := range Elements(v) {
		array = append(array, decoded(t, whole, value))
	}
	switch {
	case v.IsObject():
		return object
	case v.IsArray():
		return array
	}
	return v.Value()
}

func checkScan(t *testing.T, text string) {
	got := decoded(t, text, gjson.Parse(text))
	if Valid(text) != json.Valid([]byte(text)) {
		t.Fatalf("valid(%q) = %v", text, Valid(text))
	}
	var want any
	if utf8.ValidString(text) && json.Unmarshal([]byte(text), &want) == nil {
		same(t, text, got, want)
		got = "not walked"
		Walk(text, func(v gjson.Result) { got = decoded(t, text, v) })
		same(t, "with an outline", got, want)
		var compact bytes.Buffer
		_ = json.Compact(&compact, []byte(text))
		same(t, "compact", Compact(text), compact.String())
	} else if !Valid(text) {
		same(t, "compact", Compact(text), text)
	}
}

func TestScanningAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		text := "[" + awkwardJSON(random, 3) + "]"
		checkScan(t, text)
		cut := random.IntN(len(text))
		checkScan(t, text[:cut])
		checkScan(t, text[:cut]+text[cut+1:])
		checkScan(t, text[:cut]+string("\x00\t\x1f\"\\u+-.0eE,:[}"[random.IntN(16)])+text[cut:])
	}
	for _, text := range []string{"", " ", "01", "-", "1.", "1e+5", "+1", "tru", "nulll", "[1,]", `{"a":1,}`, `{1:1}`, `"\u+123"`, `"\u1_23"`, `"\u12"`, ` "a" `} {
		checkScan(t, text)
	}
	var last string
	Walk(`{"a":[`+strings.Repeat(`"",`, maxOutline/2)+`0],"b":"past the outline"}`, func(v gjson.Result) { last = Member(v, "b").Str })
	same(t, "last member", last, "past the outline")
	for _, depth := range []int{10000, 10001} {
		text := strings.Repeat("[", depth) + strings.Repeat("]", depth)
		same(t, "valid when deep", Valid(text), json.Valid([]byte(text)))
	}
}

func FuzzScan(f *testing.F) {
	f.Add(awkwardJSON(rand.New(rand.NewPCG(3, 4)), 4))
	f.Add(`{"a":[1,"\\\"",{"b":null}],"\u0063":"\ud83d\ude00"}`)
	f.Fuzz(checkScan)
}
