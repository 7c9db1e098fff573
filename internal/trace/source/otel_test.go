package source

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
)

// spanLine is a flat span. Its place is "service trace/id/parent", and its times are milliseconds.
func spanLine(place string, start, end int, attributes ...string) string {
	service, ids, _ := strings.Cut(place, " ")
	id := strings.Split(ids+"/", "/")
	at := func(ms int) string { return fmt.Sprintf("2026-01-01T10:00:%02d.%03d", ms/1000, ms%1000) }
	return fmt.Sprintf(`{"trace_id":%q,"span_id":%q,"parent_span_id":%q,"start_time":%q,"end_time":%q,"resource_attributes":{"service.name":%q},"attributes":{%s}}`+"\n",
		id[0], id[1], id[2], at(start), at(end), service, strings.Join(attributes, ","))
}

const (
	chatSpan   = `"gen_ai.operation.name":"chat"`
	failedSpan = chatSpan + `,"error.type":"503"`
	spanText   = `"gen_ai.input.messages":[{"role":"user","content":"Hello"}]`
)

func spanUsage(prompt, output int, response string) string {
	return fmt.Sprintf(`%s,"gen_ai.usage.input_tokens":%d,"gen_ai.usage.output_tokens":%d,"gen_ai.response.id":%q`, chatSpan, prompt, output, response)
}

func engineUsage(prompt, output int, request string) string {
	return fmt.Sprintf(`"gen_ai.latency.e2e":1,"gen_ai.usage.prompt_tokens":%d,"gen_ai.usage.completion_tokens":%d,"gen_ai.request.id":%q`, prompt, output, request)
}

func TestACallCountsOnce(t *testing.T) {
	client := spanLine("app t/c", 0, 900, spanUsage(9, 2, "r"))
	for name, c := range map[string]struct {
		spans         []string
		want, warning string
	}{
		"by its response's id": {[]string{client, spanLine("vllm u/s", 9, 800, engineUsage(8, 2, "r"))}, "0s 8/2 -", "count once with it: 1"},
		"by descent": {[]string{
			spanLine("vllm t/s/h", 9, 800, engineUsage(9, 2, "x")), spanLine("app t/h/c", 1, 850), spanLine("app t/c", 0, 900, chatSpan),
		}, "0s 9/2 -", "count once with it: 1"},
		"by counts and time":  {[]string{client, spanLine("vllm u/s", 9, 800, engineUsage(9, 2, "x"))}, "0s 9/2 -", "taken for the same call: 1"},
		"with clocks apart":   {[]string{client, spanLine("vllm u/s", 30000, 30800, engineUsage(9, 2, "r"))}, "0s 9/2 -", "count once with it: 1"},
		"by failing together": {[]string{spanLine("app t/c", 0, 90, failedSpan), spanLine("gate u/g", 9, 80, failedSpan)}, "0s ?/? -", "taken for the same call: 1"},
		"in a file twice":     {[]string{client, client}, "0s 9/2 -", ""},
		"choices and prompts": {[]string{
			spanLine("vllm t/a", 0, 500, engineUsage(9, 2, "cmpl-r-0")), spanLine("vllm u/b", 0, 600, engineUsage(9, 3, "cmpl-r-0")),
			spanLine("vllm v/c", 0, 700, engineUsage(5, 4, "cmpl-r-1")), spanLine("app w/d", 0, 900, chatSpan, `"gen_ai.response.id":"cmpl-r"`),
		}, "0s 14/9 -", "added to its counts: 2"},

		"other counts": {[]string{client, spanLine("vllm u/s", 9, 800, engineUsage(9, 3, "x"))}, "0s 9/2 -, 9ms 9/3 -", ""},
		"two failures": {[]string{spanLine("app t/c", 0, 90, failedSpan), spanLine("app u/g", 9, 80, failedSpan)}, "0s ?/? -, 9ms ?/? -", ""},
		"another time": {[]string{client, spanLine("vllm u/s", 950, 1200, engineUsage(9, 2, "x"))}, "0s 9/2 -, 950ms 9/2 -", ""},
		"two replicas": {[]string{spanLine("a t/s", 0, 800, engineUsage(9, 2, "x")), spanLine("b u/s", 1, 700, engineUsage(9, 2, "y"))}, "0s 9/2 -, 1ms 9/2 -", ""},
		"an id that is used again": {[]string{
			spanLine("vllm t/s", 0, 800, engineUsage(9, 2, "r")), spanLine("vllm u/s", 5000, 5700, engineUsage(9, 2, "r")),
			client, spanLine("app v/c", 4990, 5800, spanUsage(9, 2, "r"), spanText),
		}, "0s 9/2 -, 5s 9/2 -", "count once with it: 2"},
		"a retry": {[]string{
			spanLine("gate t/a/c", 10, 20, failedSpan), spanLine("gate t/b/c", 30, 800, spanUsage(9, 2, "")), client,
		}, "0s ?/? -, 20ms 9/2 -", "count once with it: 1"},
		"a tool's own call": {[]string{client, spanLine("tool t/d/c", 100, 200, spanUsage(50, 7, ""))}, "0s 9/2 A, 100ms 50/7 A", "one session if they share a trace"},
	} {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				records, warnings := importedWithWarnings(t, strings.Join(c.spans, ""), Options{})
				if got := outline(records); got != c.want || !strings.Contains(warnings, c.warning) {
					t.Errorf("got %s\nwant %s\n%s", got, c.want, warnings)
				}
				slices.Reverse(c.spans)
			}
		})
	}
}

func openSpanFiles(t *testing.T, texts ...string) *Trace {
	folder := t.TempDir()
	for i, text := range texts {
		writeText(t, filepath.Join(folder, fmt.Sprint(i, ".jsonl")), text)
	}
	return open(t, nil, folder)
}

func TestACallCountsOnceAcrossFiles(t *testing.T) {
	client := spanLine("app t/c", 0, 900, chatSpan, spanText, `"gen_ai.request.model":"m","gen_ai.conversation.id":"talk"`)
	http, server := spanLine("app t/h/c", 1, 850), spanLine("vllm t/s/h", 9, 800, engineUsage(9, 2, "x"))
	for _, files := range [][]string{{client + http, server}, {server, client + http}, {server, http, client}, {server, client, http}, {server, http + client, server}} {
		records := recordsOf(t, openSpanFiles(t, files...))
		if len(files) == 3 && files[2] == http {
			if warnings := openSpanFiles(t, files...).Warnings(); len(records) != 2 || !strings.Contains(strings.Join(warnings, ""), "count twice") {
				t.Errorf("a link that comes last gives %d records and %q", len(records), warnings)
			}
			continue
		}
		if got := outline(records); got != "0s 9/2 A" || records[0].Model != "m" || gjson.GetBytes(records[0].Body, "messages.0.content").Str != "Hello" {
			t.Errorf("%q gives %s, with the body %s", files, got, records[0].Body)
		}
	}
}

func TestTimesOfTwoPartiesAreNotMixed(t *testing.T) {
	client := spanLine("app t/c", 0, 4000, chatSpan)
	server := spanLine("vllm t/s/c", 3000, 3900, engineUsage(9, 2, "x"), `"gen_ai.latency.time_to_first_token":0.1`)
	late := openSpanFiles(t, client, server)
	if got := recordsOf(t, late)[0]; got.TTFTMillis != nil || !strings.Contains(strings.Join(late.Warnings(), ""), "name this file first") {
		t.Errorf("got %+v and %q", got, late.Warnings())
	}
	if got := recordsOf(t, openSpanFiles(t, server, client))[0]; *got.TTFTMillis != 100 {
		t.Errorf("got %+v", got)
	}
}

func TestASpansTextBecomesABody(t *testing.T) {
	const (
		hello = `{"messages":[{"role":"user","content":"Hello"}]}`
		call  = `{"messages":[{"role":"assistant","content":%s,"tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{\"a\":1}"}}]},` +
			`{"role":"tool","content":"ok","tool_call_id":"1"}],"tools":[{"type":"function","function":{"name":"f","description":"","parameters":{"type":"object"}}}]}`
	)
	for attributes, want := range map[string][2]string{
		chatSpan + "," + spanText: {hello},
		`"openinference.span.kind":"LLM","llm.input_messages.0.message.role":"user","llm.input_messages.0.message.content":"Hello"`: {hello},
		`"llm.request.type":"completion","llm.prompts.0.user":"Hello","llm.request.max_tokens":5`:                                   {`{"prompt":"Hello","max_tokens":5}`},
		spanText + `,"gen_ai.system_instructions":"[{\"type\":\"text\",\"content\":\"Be brief\"}]"`: {
			`{"messages":[{"role":"system","content":"Be brief"},{"role":"user","content":"Hello"}]}`},
		spanText + `,"gen_ai.output.messages":[{"role":"assistant","content":"a"},{"role":"assistant","content":"b"}]`: {hello[:len(hello)-1] + `,"n":2}`},
		`"gen_ai.input.messages":[{"role":"assistant","parts":[{"type":"tool_call","id":"1","name":"f","arguments":{"a":1}}]},` +
			`{"role":"user","parts":[{"type":"tool_call_response","id":"1","response":"ok"}]}],` +
			`"gen_ai.tool.definitions":[{"type":"function","name":"f","parameters":{"type":"object"}}]`: {fmt.Sprintf(call, "null")},
		`"gen_ai.prompt.0.role":"assistant","gen_ai.prompt.0.tool_calls.0.id":"1","gen_ai.prompt.0.tool_calls.0.name":"f",` +
			`"gen_ai.prompt.0.tool_calls.0.arguments":"{\"a\":1}","gen_ai.prompt.1.role":"tool","gen_ai.prompt.1.content":"ok","gen_ai.prompt.1.tool_call_id":"1",` +
			`"llm.request.functions.0.name":"f","llm.request.functions.0.parameters":"{\"type\":\"object\"}"`: {fmt.Sprintf(call, `""`)},
		`"gen_ai.input.messages":[{"role":"user","parts":[{"type":"uri"},{"type":"text","content":"Hello"}]}]`: {hello, "such as images, are left out: 1"},
		`"gen_ai.input.messages":"[{\"role\":\"us"`:                                                            {"", "cut short or redacted"},
		`"gen_ai.input.messages":[{"role":"user","content":"redacted-by-litellm"}]`:                            {"", "cut short or redacted"},
		`"gen_ai.prompt.1.content":"Hello"`:                                                                    {"", "cut short or redacted"},
	} {
		records, warnings := importedWithWarnings(t, spanLine("app t/c", 0, 1, attributes), Options{})
		if !reflect.DeepEqual(gjson.ParseBytes(records[0].Body).Value(), gjson.Parse(want[0]).Value()) || !strings.Contains(warnings, want[1]) {
			t.Errorf("%s\ngives %s\nwant  %s\n%s", attributes, records[0].Body, want[0], warnings)
		}
	}
}

func TestOnlyModelCallsAreRequests(t *testing.T) {
	text := `{"resourceMetrics":[]}{"resourceLogs":[]}{}` + spanLine("app t/a", 0, 1, `"gen_ai.operation.name":"embeddings"`) +
		spanLine("vllm t/b", 0, 1, engineUsage(9, 0, "embd-1")) + spanLine("app t/c", 0, 1, `"traceloop.span.kind":"agent","gen_ai.usage.input_tokens":5`) +
		spanLine("app t/d", 0, 1, failedSpan) + spanLine("app t/e", 0, 1, `"gen_ai.operation.name":"talk","gen_ai.usage.input_tokens":5`)
	records, warnings := importedWithWarnings(t, text, Options{})
	if len(records) != 1 || records[0].Outcome != "http_error" || *records[0].Status != 503 {
		t.Errorf("got %s", outline(records))
	}
	for _, want := range []string{"metrics are left out: 1", "put text in its spans: 1", "scores are left out: 2", "HTTP, are left out: 1", "knows, are left out: 1"} {
		if !strings.Contains(warnings, want) {
			t.Errorf("%q is not in\n%s", want, warnings)
		}
	}
}

func TestABadSpanIsNamedAndNotQuoted(t *testing.T) {
	good := sample(t, "otel.jsonl")
	deep := strings.Repeat(`{"arrayValue":{"values":[`, 70) + strings.Repeat("]}}", 70)
	for _, c := range [][3]string{
		{`{"intValue":"30"}`, `{"stringValue":"secret"}`, `line 2: "resourceSpans[0].scopeSpans[0].spans[2].attributes.gen_ai.usage.input_tokens" must be a whole number`},
		{`{"intValue":"30"}`, deep, "nested over 64 deep"},
		{`"spanId":"6666666666666666"`, `"spanId":""`, `spans[2].span_id" is missing`},
	} {
		text := strings.Replace(good, c[0], c[1], 1)
		_, err := imported(t, text, Options{})
		if wantError(t, err, c[2]); strings.Contains(err.Error(), "secret") {
			t.Errorf("the file is quoted: %v", err)
		}
		if records, _ := importedWithWarnings(t, text, Options{SkipBad: true}); outline(records) != "0s 14/3 -, 1s 200/20 -" {
			t.Errorf("without the bad line: %s", outline(records))
		}
	}
}

func TestThePublishedFlatSpans(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(os.Getenv("TOKENTAPE_TEST_DATA"), "otel_simple_chain.json"))
	if err != nil {
		t.Skip("set TOKENTAPE_TEST_DATA to a folder with inference-perf's simple_chain.json, as otel_simple_chain.json")
	}
	var lines string
	for _, span := range gjson.GetBytes(text, "spans").Array() {
		lines += span.Get("@ugly").Raw + "\n"
	}
	var both [2][]*format.Record
	for i, text := range []string{string(text), lines} {
		both[i], _ = importedWithWarnings(t, text, Options{})
	}
	last := both[0][len(both[0])-1]
	if outline(both[0]) != "0s ?/? A, 3s ?/? A, 6s ?/? A" || gjson.GetBytes(last.Body, "messages.#").Int() != 5 || len(last.Reply) == 0 || !reflect.DeepEqual(both[0], both[1]) {
		t.Errorf("got %s, and from lines %s", outline(both[0]), outline(both[1]))
	}
}

func TestLiteLLMsModelIsTheOneAskedFor(t *testing.T) {
	records, _ := importedWithWarnings(t, `{"startTime":1,"call_type":"anthropic_messages","model":"hosted_vllm/m","model_group":"m","status":"failure",`+
		`"prompt_tokens":0,"messages":[{"role":"user","content":"a"}],"model_parameters":{"stream_options":{"include_usage":true}}}`, Options{})
	if r := records[0]; r.Model != "m" || r.PromptTokens != nil || string(r.Body) != `{"messages":[{"role":"user","content":"a"}],"model":"m"}` {
		t.Errorf("got %s for the model %s, with the body %s", outline(records), r.Model, r.Body)
	}
}

func FuzzImportSpans(f *testing.F) {
	f.Add(sample(f, "otel.jsonl"), false)
	f.Add(sample(f, "otel_flat.json"), true)
	f.Add(spanLine("a t/a/b", 0, 9, engineUsage(9, 2, "cmpl-r-0"))+spanLine("b t/b/a", 0, 9, spanUsage(9, 2, "cmpl-r"), spanText)+spanLine("c t/c/c", 0, 9, failedSpan), false)
	f.Fuzz(checkImport)
}
