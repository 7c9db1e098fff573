package source

import (
	"math"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/tidwall/gjson"
)

// These are the forms that real tools write. testdata/interop/test_imports.py runs the tools.

func TestAIPerfsSystemTurnIsNoRequest(t *testing.T) {
	for opening, want := range map[string]string{
		`{"role":"system","text":"a","delay":null}`:                 "su suau",
		`{"role":"system","text":"a","output_length":2}`:            "s sau sauau",
		`{"role":"system","text":"a"},{"role":"system","text":"b"}`: "s sas sasau sasauau",
		`{"image":"a.png"}`: "u uau",
	} {
		if got, _ := importedWithWarnings(t, `{"turns":[`+opening+`,{"text":"c"},{"text":"d"}]}`, Options{}); roles(got) != want {
			t.Errorf("%s: got %s, want %s", opening, roles(got), want)
		}
	}
}

func TestAIPerfsLaterTurnsHaveOnlyTheirNewTokens(t *testing.T) {
	const first = `{"session_id":"a","timestamp":0,"input_length":600,"output_length":400,"hash_ids":[1,2]}{"session_id":"a","output_length":1,`
	for later, want := range map[string]string{
		`"delay":5,"input_length":100,"hash_ids":[9]}`:     "5ms 1100/1 A 3x512",
		`"delay":5,"input_length":700,"hash_ids":[1,9]}`:   "5ms 700/1 A 2x512",
		`"timestamp":5,"input_length":100,"hash_ids":[9]}`: "5ms 100/1 A 1x512",
	} {
		got, _ := importedWithWarnings(t, first+later, Options{})
		if !strings.HasSuffix(outline(got), want) {
			t.Errorf("%s: got %s, want %s", later, outline(got), want)
		} else if a, b := got[0].Prefix.IDs, got[1].Prefix.IDs; len(b) > 1 && (a[0] != b[0] || a[1] == b[1]) {
			t.Errorf("%s: only the whole block should be shared by %v and %v", later, a, b)
		}
	}
}

func TestAMessageIsSentAsServersTakeIt(t *testing.T) {
	const call = `{"role":"assistant","tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{\"x\":1}"}}]}`
	for written, want := range map[string]string{
		`{"role":" Assistant","content":"a","weight":0}`:                                              `{"content":"a","role":"assistant"}`,
		`{"role":"user","content":"a","name":null,"tool_calls":[]}`:                                   `{"role":"user","content":"a"}`,
		`{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"f","arguments":{"x": 1}}}]}`: call,
		`{"role":"assistant","tool_calls":[{"id":"a","name":"f","args":{"x":1}}]}`:                    call,
	} {
		got, _ := importedWithWarnings(t, `{"messages":[`+written+`,{"role":"user","content":"b"}]}`, Options{})
		if sent := gjson.GetBytes(got[0].Body, "messages.0").Raw; sent != want {
			t.Errorf("%s became %s", written, sent)
		}
	}
}

func TestALimitIsAWholeNumber(t *testing.T) {
	for written, want := range map[string]string{`9.0`: "9", `"9"`: "9", `"Infinity"`: "", `-1`: ""} {
		got, _ := importedWithWarnings(t, `{"messages":[{"role":"user","content":"a"}],"max_tokens":`+written+"}", Options{})
		if sent := gjson.GetBytes(got[0].Body, "max_tokens").Raw; sent != want {
			t.Errorf("%s became %s", written, sent)
		}
	}
}

func TestALoggedBodyKeepsItsAPIAndAllItsTokens(t *testing.T) {
	const asked = `"messages":[{"role":"user","content":"a"}]`
	for row, want := range map[string]string{
		`{"system":"b",` + asked + `}`: "chat 0s ?/? -",
		`{"model":"m","max_tokens":5,"system":"b",` + asked + `,"usage":{"input_tokens":3,"cache_creation_input_tokens":40,"output_tokens":2}}`: "messages 0s 43/2 -",
		`{"messages":[{"role":"user","content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA=="}}]}]}`:         "messages 0s ?/? -",
	} {
		if got, _ := importedWithWarnings(t, row, Options{}); got[0].API+" "+outline(got) != want {
			t.Errorf("%s: got %s %s", row, got[0].API, outline(got))
		}
	}
}

func TestATranscriptMayEndWithTheUser(t *testing.T) {
	const talk = `{"traj":[{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"},{"role":"assistant","content":"d"},{"role":"user","content":"bye"}]}`
	if got, _ := importedWithWarnings(t, talk, byColumns(t, "transcript=traj")); roles(got) != "u uau" {
		t.Errorf("got %s", roles(got))
	}
	if got, warnings := importedWithWarnings(t, talk, byColumns(t, "messages=traj")); roles(got) != "uauau" || !strings.Contains(warnings, "transcript=") {
		t.Errorf("got %s, with the warnings %s", roles(got), warnings)
	}
}

const generation = `{"id":"a","traceId":"b","type":"GENERATION","startTime":"2026-03-02T09:00:00.000Z",`

func TestLangfusesKindsOfTokenAddUp(t *testing.T) {
	for _, usage := range []string{
		`{"input":100,"output":5,"output_accepted_prediction_tokens":15,"total":120}`,
		`{"input":40,"input_cache_read":60,"input_priority":40,"output":20,"output_priority":20,"total":120}`,
		`{"input":100,"input_cached_tokens":60,"output":20,"total":120}`,
		`{"input":40,"cache_read_input_tokens":60,"output":20,"total":60}`,
		`{"input":0,"input_text_tokens":100,"output":20,"total":120}`,
		`{"input_tokens":100,"output_tokens":20,"input_tokens_details":{}}`,
	} {
		if got, err := imported(t, generation+`"usageDetails":`+usage+"}", Options{}); err != nil || outline(got) != "0s 100/20 -" {
			t.Errorf("%s: got %s, %v", usage, outline(got), err)
		}
	}
}

func TestLangfusesInputIsSentOnlyIfAServerWouldTakeIt(t *testing.T) {
	const asked = `{"role":"user","content":"a"}`
	for input, want := range map[string]string{
		`[` + asked + `,{"role":"tool","content":{"type":"function","function":{"name":"f"}}}]`:             `[["user"],"f",0.5]`,
		`[` + asked + `,{"type":"function_call","name":"f"}]`:                                               "",
		`[{"role":"user","content":[{"type":"input_text","text":"a"}]}]`:                                    "",
		`[{"role":"user","parts":[{"text":"a"}]}]`:                                                          "",
		`[{"role":"user","content":[{"type":"image_url","image_url":{"url":"@@@langfuseMedia:id=a@@@"}}]}]`: "",
	} {
		got, warnings := importedWithWarnings(t, generation+`"usageDetails":{"input":9},"modelParameters":{"top_p":"0.5"},"input":`+input+"}", Options{})
		if want == "" && (len(got[0].Body) > 0 || !strings.Contains(warnings, "only their lengths")) ||
			want != "" && gjson.GetBytes(got[0].Body, "[messages.#.role,tools.0.function.name,top_p]").Raw != want {
			t.Errorf("%s became %s, with the warnings %s", input, got[0].Body, warnings)
		}
	}
}

func TestLangfusesCSVHasJSONInItsCells(t *testing.T) {
	const table = `"id","type","startTime","endTime","sessionId","usageDetails","input"
"""a""","""GENERATION""","""2026-03-02T09:00:00.000Z""","""""","""""","{""input"":9,""output"":2}","""[{\""role\"":\""user\"",\""content\"":\""a\""}]"""
`
	if got, _ := importedWithWarnings(t, table, Options{}); outline(got) != "0s 9/2 -" || roles(got) != "u" {
		t.Errorf("got %s and %s", outline(got), roles(got))
	}
}

func TestALogsWordsForNothingAndForAnOutcome(t *testing.T) {
	got, _ := importedWithWarnings(t, "in,out,chat,result\n1,NULL,NULL,200 OK\n2,\\N,\\N,Error\n3,4,a,success\n", byColumns(t, "prompt_tokens=in,output_tokens=out,session=chat,status=result"))
	if outline(got) != "0s 1/? -, 1µs 2/? -, 2µs 3/4 A" || got[0].Outcome != "ok" || got[1].Outcome != "http_error" || got[2].Outcome != "ok" {
		t.Errorf("got %s", outline(got))
	}
}

func TestParquetsTypesAreReadAtAnyDepth(t *testing.T) {
	type call struct {
		At    int64   `parquet:"at,timestamp(millisecond)"`
		Until int64   `parquet:"until,timestamp(millisecond)"`
		Out   float64 `parquet:"out"`
	}
	type line struct {
		Call    call     `parquet:"call"`
		In      int32    `parquet:"in"`
		Chat    [16]byte `parquet:"chat,uuid"`
		Day     int32    `parquet:"day,date"`
		Rate    float64  `parquet:"rate"`
		Seconds [9]byte  `parquet:"seconds,decimal(3:20)"`
	}
	var file strings.Builder
	check(t, parquet.Write(&file, []line{
		{call{5000, 1 << 60, math.NaN()}, 1, [16]byte{0xfe}, 20000, math.Inf(1), [9]byte{7: 1234 >> 8, 8: 1234 & 0xff}},
		{call{7000, 0, 3}, 2, [16]byte{0xff}, 20000, 0, [9]byte{}},
	}))
	got, _ := importedWithWarnings(t, file.String(), byColumns(t, "arrival=call.at,prompt_tokens=in,output_tokens=call.out,session=chat,e2e_s=seconds"))
	if outline(got) != "0s 1/? A, 2s 2/3 B" || *got[0].E2EMillis != 1234 {
		t.Errorf("got %s, and %v ms", outline(got), *got[0].E2EMillis)
	}
	_, err := imported(t, file.String(), byColumns(t, "arrival=day,prompt_tokens=in"))
	wantError(t, err, "must be a date and a time")
}

func TestDataIsNotTakenForTheNamesOfColumns(t *testing.T) {
	for text, want := range map[string]string{
		"alice,my secret plan\nbob,12\n":                            "nor is it another tool's",
		"Dear secret friend, hello there\nI have cats, 12\n":        "nor is it another tool's",
		"question,answer\nA secret?,A secret.\n":                    "its columns are question, answer;",
		`{"at":1,"my secret plan":2,"hf_secretAbCdEfGhIjKlMnOp":3}`: "its columns are at, and some that are not shown",
		`{"promptTokensInThisCall":1,"Queue time (ms)":2}`:          "its columns are promptTokensInThisCall, Queue time (ms);",
		"messages,id\n\"[{'role': 'secret'}]\",1\n":                 "as Python prints it",
		`{"messages":[{"role":"user","parts":["secret"]}]}`:         `"messages[0]" has no content`,
	} {
		_, err := imported(t, text, Options{})
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("the error quotes the file: %v", err)
		}
	}
}

func TestTheFirstRowMayLackANestedColumn(t *testing.T) {
	got, _ := importedWithWarnings(t, "at,usage\n1772442000,\n1772442001,\"{\"\"in\"\":4}\"\n", byColumns(t, "arrival=at,prompt_tokens=usage.in"))
	if outline(got) != "0s ?/? -, 1s 4/? -" {
		t.Errorf("got %s", outline(got))
	}
}
