package source

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/workload"
)

func importedWithWarnings(t *testing.T, text string, options Options) ([]*format.Record, string) {
	t.Helper()
	tr, err := OpenWith(t.Context(), []string{"-"}, strings.NewReader(text), options)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	defer tr.Close()
	return recordsOf(t, tr), strings.Join(tr.Warnings(), "\n")
}

func TestWhatAReaderLeavesOutIsNamed(t *testing.T) {
	const talk = `"conversations":[{"from":"human","value":"a"}]`
	for text, want := range map[string]string{
		`{"prompt":"a","id":1,"output_tokens":2,"note":null}`:                                                            "",
		`{"prompt":"a","temperature":0,"sentAt":5,"secret@host.org":1}`:                                                  "temperature, sentAt, some that are not shown",
		`{"prompt":"a","timestamp":5}`:                                                                                   "--time-unit",
		`{"prompt":"a","timestamp":"noon"}`:                                                                              "in them: timestamp",
		`{"prompt":"a","system":["b"]}`:                                                                                  "in them: system",
		`{"prompt":"a"}{"prompt":"b","timestamp":"2026-01-01 10:00:00"}`:                                                 "in them: timestamp",
		`{"tools":"",` + talk + `}`:                                                                                      "",
		`{"tools":"secret(city)",` + talk + `}`:                                                                          "tools that are not JSON",
		`{"created":7,` + talk + `}`:                                                                                     "in them: created",
		`{"conversations":[{"role":"user","content":"a"},{"role":"assistant","tool_calls":[1]}]}`:                        "in them: tool_calls",
		`{"conversations":[{"from":"human","value":"a"},{"from":"function_call","value":"b"}]}`:                          "plain turns: 1",
		`{"timestamp":0,"input_length":9,"output_length":1,"hash_ids":[1],"chat_id":4,"pause":3}`:                        "Mooncake, which leaves out these fields, and any times, lengths, text or settings in them: chat_id, pause",
		"TIMESTAMP,ContextTokens,GeneratedTokens,Session Name\n2026-01-01 10:00:00,1,1,secret":                           "in them: Session Name",
		`{"custom_id":"a","url":"/v1/completions","body":{"prompt":"a"},"sent":4}`:                                       "in them: sent",
		`{"startTime":1,"call_type":"completion"}{"startTime":1,"call_type":"aembedding"}`:                               "type aembedding are left out: 1",
		`{"startTime":1,"call_type":"anthropic_messages","messages":[{"role":"user","content":"a"}]}`:                    "without a system prompt: 1",
		`{"startTime":1,"call_type":"completion","proxy_server_request":{"messages":[{"role":"user"}],"new_knob":true}}`: "in them: new_knob",
		strings.Repeat(`{"block_size":4,"requests":[{"t":0,"in":1,"out":1}]}`, 2):                                        "share no system prompt",
	} {
		if _, got := importedWithWarnings(t, text, Options{}); !strings.Contains(got, want) || want == "" && got != "" || strings.Contains(got, "secret") {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestTracingToolsSpansAreNotLiteLLMsRows(t *testing.T) {
	for _, text := range []string{
		`{"id":"a","type":"SPAN","startTime":"2026-01-01T00:00:00Z","promptTokens":0,"completionTokens":0}`,
		`{"data":[{"id":"a","run_type":"chain","start_time":"2026-01-01T00:00:00","prompt_tokens":5,"completion_tokens":2}]}`,
		"request_id,span_type,start_time,completion_tokens\na,TOOL,2026-01-01T00:00:00Z,0",
		"id,type,startTime,completionTokens\na,TOOL,2026-01-01T00:00:00Z,0",
	} {
		_, err := imported(t, text, Options{})
		wantError(t, err, "it is in no format that tokentape knows")
	}
	if got, err := imported(t, "request_id,startTime,prompt_tokens,completion_tokens,remarks\na,2026-01-01 00:00:00,5,2,fine", Options{}); err != nil || outline(got) != "0s 5/2 -" {
		t.Errorf("a few columns of spend rows: %s, %v", outline(got), err)
	}
}

func TestASpreadsheetsDayNumberIsNoTimeSince1970(t *testing.T) {
	_, err := imported(t, "request_id,startTime,prompt_tokens,completion_tokens\na,46035.41667,5,2", Options{})
	wantError(t, err, "day number")
}

func TestAdviceThatWasFollowedIsNotGivenAgain(t *testing.T) {
	uneven := hashRow("0", 100, "1,2,3") + hashRow("0", 90, "1,2,4,5,6,7,8")
	_, err := imported(t, uneven, Options{})
	wantError(t, err, "uneven", "--hash-block-size")
	got, warnings := importedWithWarnings(t, uneven, Options{HashBlockSize: 32})
	if outline(got) != "0s 100/1 - 3x32, 0s 90/1 - 7x32" || !strings.Contains(warnings, "in 1 requests") || !strings.Contains(warnings, "19 tokens on average") {
		t.Errorf("got %s, with %q", outline(got), warnings)
	}
	_, inSeconds := importedWithWarnings(t, hashRow("0", 32, "1,2")+hashRow("0", 17, "1,2"), Options{TimeUnit: time.Second})
	_, err = imported(t, hashRow("1767225600000", 9, "1"), Options{TimeUnit: time.Second})
	if all := fmt.Sprint(warnings, inSeconds, err); strings.Contains(all, "--hash") || strings.Contains(all, "--time") || err == nil {
		t.Errorf("got %s", all)
	}
}

func TestALogOfPromptsKeepsItsTimesAndLengths(t *testing.T) {
	for _, c := range []struct {
		text string
		unit time.Duration
	}{
		{`{"timestamp":"2026-01-01T00:00:01Z","prompt":"a","output_length":7}{"timestamp":"2026-01-01T00:00:03.5Z","prompt":"b","output_length":9}`, 0},
		{"created_at,prompt,input_length,generated_tokens\n2026-01-01 00:00:01,a,1,7\n2026-01-01 00:00:03.5,b,1,9", 0},
		{`{"ts":1000,"prompt":"a","completion_tokens":7}{"ts":3500,"prompt":"b","completion_tokens":9}`, time.Millisecond},
	} {
		if got, warnings := importedWithWarnings(t, c.text, Options{TimeUnit: c.unit}); outline(got) != "0s ?/7 -, 2.5s ?/9 -" || warnings != "" {
			t.Errorf("%s: got %s, with %q", c.text, outline(got), warnings)
		}
	}
}

func TestRequestsAreReadWhole(t *testing.T) {
	const (
		function = `{"name":"find","description":"d","parameters":{"type":"object"}}`
		wrapped  = `[{"type":"function","function":` + function + `}]`
		user     = `{"role":"user","content":"a"}`
	)
	call := func(kind, fields string) string { return `{"startTime":1,"call_type":"` + kind + `",` + fields + `}` }
	for _, c := range []struct{ text, api, paths, want string }{
		{fmt.Sprintf(`{"tools":%q,"conversations":[%s]}`, "["+function+"]", user), "chat", "tools.0.function", function},
		{`{"system_prompt":"s","tools":` + wrapped + `,"prompt":"a"}`, "chat", "[messages.0.content,tools.0.function.name]", `["s","find"]`},
		{
			call("acompletion", `"messages":[`+user+`],"model_parameters":{"min_p":0.1,"user":"secret","extra_body":{"chat_template_kwargs":{"a":1},"api_key":"secret"}}`),
			"chat", "[min_p,chat_template_kwargs]", `[0.1,{"a":1}]`,
		},
		{
			call("anthropic_messages", `"messages":[{"role":"system","content":"s"},`+user+`],"model_parameters":{"tools":`+wrapped+`,"tool_choice":"required"}`),
			"messages", "[system,messages.#,tools.0.input_schema.type,tool_choice.type]", `["s",1,"object","any"]`,
		},
		{
			call("anthropic_messages", `"messages":{},"proxy_server_request":{"system":[{"type":"text","text":"s"}],"messages":[`+user+`],"litellm_metadata":{"a":"secret"}}`),
			"messages", "system.0.text", `"s"`,
		},
		{call("anthropic_messages", `"messages":[`+user+`,{"role":"assistant","tool_calls":[{"id":"c"}]}]`), "chat", "messages.#", "2"},
		{
			call("aresponses", `"messages":"a","model_parameters":{"instructions":"s","tools":[{"type":"mcp","authorization":"secret"}]}`),
			"responses", "[instructions,input]", `["s","a"]`,
		},
		{call("atext_completion", `"messages":[`+user+`,`+user+`]`), "completions", "prompt", `["a","a"]`},
		{`{"custom_id":"a","url":"/v1/responses","body":{"input":"a"},"response":{"usage":{"input_tokens":1}}}`, "responses", "input", `"a"`},
	} {
		got, warnings := importedWithWarnings(t, c.text, Options{})
		if body := string(got[0].Body); got[0].API != c.api || gjson.Get(body, c.paths).Raw != c.want || strings.Contains(body, "secret") || strings.Contains(warnings, "in them") {
			t.Errorf("%s: got %s %s, with %q", c.text, got[0].API, body, warnings)
		}
	}
}

func TestLiteLLMsIDsNameASessionOnlyIfCallsShareThem(t *testing.T) {
	row := func(at int, id, status, messages string) string {
		return fmt.Sprintf(`{"id":"%d","startTime":%d,"call_type":"acompletion","status":%q,"trace_id":%q,"messages":[%s],"prompt_tokens":9,
			"response":{"choices":[{"message":{"content":"b"}}],"usage":{"prompt_tokens_details":{"cached_tokens":4}}}}`, at, at, status, id, messages)
	}
	const first, second = `{"role":"user","content":"a"}`, `{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"}`
	const other = `{"role":"user","content":"z"}`
	twiceLogged := strings.Repeat(row(1, "x", "success", first), 2)
	retried := row(2, "y", "failure", second) + row(3, "y", "success", second)
	tr := open(t, strings.NewReader(twiceLogged+retried+row(4, "named", "success", other)+row(5, "named", "success", first)), "-")
	loaded, err := workload.Load(t.Context(), tr)
	check(t, err)
	records := recordsOf(t, tr)
	if got := outline(records); got != "0s 9/? -, 1s 9/? -, 2s 9/? -, 3s 9/? A, 4s 9/? A" || loaded.Sessions != 2 || *records[0].CachedTokens != 4 {
		t.Errorf("got %s in %d sessions", got, loaded.Sessions)
	}
}

func TestLiteLLMsResponsesContinueEachOther(t *testing.T) {
	got, _ := importedWithWarnings(t, `{"id":"1","startTime":1,"call_type":"aresponses","messages":"a","response":{"id":"r1","output":[{"role":"assistant","content":"b"}]}}
		{"id":"2","startTime":2,"call_type":"aresponses","messages":"c","model_parameters":{"previous_response_id":"r1"}}`, Options{})
	if got[0].ResponseID == "" || got[0].ResponseID != got[1].PreviousResponseID || gjson.GetBytes(got[0].Reply, "choices.0.content").Str != "b" {
		t.Errorf("got %+v and %+v", got[0], got[1])
	}
}

func TestABadFirstLineGetsItsNumberAndCanBeSkipped(t *testing.T) {
	rows := sample(t, "mooncake.jsonl")
	records, err := imported(t, rows, Options{})
	check(t, err)
	for _, text := range []string{rows, string(write(t, "-", records...))} {
		_, err := imported(t, text[9:], Options{})
		wantError(t, err, "line 1: not valid JSON (--skip-bad")
		if got, err := imported(t, text[9:], Options{SkipBad: true}); err != nil || len(got) != 2 {
			t.Errorf("got %d records, %v", len(got), err)
		}
	}
}
