package sanitize_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/sanitize"
)

// In these bodies, @ is the client's text, and KEPT is such text that redact mode keeps.
var unusualBodies = map[string]string{
	"chat": `{"messages":[{"role":"system","content":"x-anthropic-billing-header: KEPT\nKEPT","tools":[{"name":"KEPT"}],"task":"KEPT"},
		{"role":"user","name":"KEPT","content":[{"type":"text","text":"KEPT","@":"@"}],"@":"@"}],
		"documents":[{"title":"KEPT","text":"KEPT","url":"KEPT"}],"chat_template":"KEPT","bad_words":["KEPT"],
		"chat_template_kwargs":{"persona":"KEPT","nested":{"a":["KEPT"]},"thinking":true},"mm_processor_kwargs":{"a":"KEPT"},
		"structured_outputs":{"structural_tag":"KEPT"},"vllm_xargs":{"@":"@"},"extra_key":"@","lora_path":"@","@":{"@":"@"}}`,
	"responses": `{"input":[{"type":"function_call","call_id":"@","name":"KEPT","namespace":"KEPT","arguments":"KEPT"}],
		"tools":[{"type":"namespace","name":"KEPT","description":"KEPT","tools":[{"type":"function","name":"KEPT","@":"@"}]}],
		"previous_input_messages":[{"role":"user","content":"KEPT"}],"include":["@"],"truncation":"@","conversation":"@"}`,
	"messages": `{"system":[{"type":"text","text":"x-anthropic-billing-header: KEPT"},{"type":"text","text":"KEPT"}],
		"thinking":{"type":"enabled","@":"@"},"output_config":{"effort":"@"},"tools":[{"name":"KEPT","defer_loading":true}],
		"messages":[{"role":"user","content":[{"type":"tool_reference","tool_name":"KEPT"}]},
		{"role":"system","content":[{"type":"tool_addition","tool":{"type":"x","definition":{"name":"g","description":"KEPT"}}}]}]}`,
}

func TestUnusualFieldsLeakNothingAndStayReadableWhenRedacted(t *testing.T) {
	const readable, address = "Readable", "jane.roe@corp-mail.com"
	for api, template := range unusualBodies {
		body := strings.NewReplacer("@", canary, "KEPT", readable+" "+address).Replace(template)
		for mode, want := range map[string]int{"shape": 0, "redact": strings.Count(template, "KEPT")} {
			out := must(sanitize.New(testKey, mode)).Record(&format.Record{Kind: "request", API: api, Body: []byte(body)})
			stored := must(json.Marshal(out))
			if out.Mode != mode || out.BodyState != "complete" || bytes.Count(stored, []byte(readable)) != want ||
				bytes.Contains(stored, []byte(canary)) || bytes.Contains(stored, []byte(address)) {
				t.Errorf("%s in %s mode, which should keep %d texts: %s", api, mode, want, stored)
			}
		}
	}
}

func TestARecordNamesWhatItsModeLeavesOut(t *testing.T) {
	body := `{"messages":[{"role":"user","content":"hi","task":"t"}],"user":"u","stop":["x"],"logit_bias":{"1":1},"bad_words":[],
		"kv_transfer_params":{"a":1},"priority":5000,"chat_template_kwargs":{"thinking":true,"own":"text"},"own":1,"unset":null}`
	pseudonym := regexp.MustCompile(`n[0-9a-f]{10}`)
	paths := func(r *format.Record) string {
		names := pseudonym.ReplaceAllString(strings.Join(slices.Collect(maps.Keys(gjson.ParseBytes(r.LeftOut).Map())), " "), "?")
		return strings.Join(slices.Sorted(strings.FieldsSeq(names)), " ")
	}
	const ofShape = "? chat_template_kwargs/? kv_transfer_params logit_bias messages/task priority stop"
	for mode, want := range map[string]string{"raw": "kv_transfer_params", "redact": "? kv_transfer_params logit_bias priority", "shape": ofShape} {
		out := must(sanitize.New(testKey, mode)).Record(&format.Record{Kind: "request", API: "chat", Body: []byte(body)})
		if got := paths(out); got != want {
			t.Errorf("%s: %q, want %q", mode, got, want)
		}
		if got := paths(shaper.Record(out)); got != ofShape {
			t.Errorf("%s and then shape: %q, want %q", mode, got, ofShape)
		}
	}
}

func TestAnUnknownFieldsDigestFollowsItsValueAndTheKey(t *testing.T) {
	note := func(s *sanitize.Sanitizer, value string) string {
		return string(s.Record(&format.Record{Kind: "request", API: "completions", Body: []byte(`{"prompt":"a","own":` + value + `}`)}).LeftOut)
	}
	other := must(sanitize.New(must(sanitize.ParseKey(secret+"2")), "shape"))
	first := note(shaper, `{"a":1}`)
	if first != note(shaper, `{ "a": 1 }`) || first == note(shaper, `{"a":2}`) || first == note(other, `{"a":1}`) {
		t.Errorf("the note is %s", first)
	}
}
