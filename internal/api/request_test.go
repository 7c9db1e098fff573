package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
)

const richChat = ` {"model":"m","stream":true,"n":2,"seed":9007199254740993,"max_tokens":5,"max_completion_tokens":7,
	"temperature":0.7,"chat_template_kwargs":{"enable_thinking":false,"x":1},"vendor_x":{"b":1,"a":2},
	"messages":[{"role":"system","content":"sys \u00e9\n\"<"},
		{"role":"user","content":[{"type":"text","text":"part"}]},
		{"role":"assistant","content":null,"reasoning_content":"think",
			"tool_calls":[{"id":"c1","type":"function","function":{"name":"f","arguments":"{\"zone\": 1}"}}]},
		{"role":"tool","tool_call_id":"c1","content":"result"}],
	"tools":[{"type":"function","function":{"name":"f","description":"about","parameters":{"properties":{"zone":{},"city":{},"alt":{}}}}}],
	"tool_choice":{"type":"function","function":{"name":"f"}},
	"response_format":{"type":"json_schema","json_schema":{"name":"x","schema":{"type":"object"}}}}`

func parse(t *testing.T, a *API, body string) *Request {
	t.Helper()
	r, err := a.Parse([]byte(body))
	if err != nil {
		t.Fatalf("%v: %s", err, body)
	}
	return r
}

func TestParseReadsEveryPartOfAChat(t *testing.T) {
	text := func(s string) []Part { return []Part{{Text: Text{Value: s}}} }
	same(t, "request", parse(t, Chat, richChat), &Request{
		API: Chat, Model: "m", Stream: true, Choices: 2, Seed: "9007199254740993", MaxTokens: 7,
		Settings: []Setting{{"temperature", "0.7", false}, {"chat_template_kwargs", `{"enable_thinking":false}`, true}},
		Messages: []Message{
			{Role: "system", Parts: text("sys é\n\"<")},
			{Role: "user", Parts: text("part"), Listed: true},
			{Role: "assistant", Reasoning: Text{Value: "think"}, Calls: []Call{{ID: "c1", Name: "f", Arguments: Text{Value: `{"zone": 1}`}}}},
			{Role: "tool", CallID: "c1", Parts: text("result")},
		},
		Tools:      []Tool{{Name: "f", Description: Text{Value: "about"}, Parameters: `{"properties":{"zone":{},"city":{},"alt":{}}}`}},
		ToolChoice: "named", ChosenTool: "f", Format: "json_schema", Schema: `{"type":"object"}`,
		Omitted: []Omission{{Place: atArguments, Name: "x", Value: "1"}, {Name: "vendor_x", Value: `{"b":1,"a":2}`}},
	})
}

func TestEncodedRequestParsesToTheSame(t *testing.T) {
	for body, a := range map[string]*API{
		richChat: Chat,
		`{"messages":[{"role":"user","content":""},{"role":"user","content":[]}],"response_format":{"type":"json_object"}}`: Chat,
		`{"prompt":"\u0000\u2028 \ud83d\ude00","echo":true,"logprobs":3}`:                                                   Completions,
		`{"prompt":["a","b"],"n":3}`: Completions,
		`{"prompt":[1, 2]}`:          Completions,
		`{"prompt":[[1],[2]]}`:       Completions,
	} {
		first := parse(t, a, body)
		first.Omitted = nil
		same(t, body, parse(t, a, string(first.Encode())), first)
	}
}

func TestParseRefusesWhatIsNoRequest(t *testing.T) {
	for _, body := range []string{
		``, `null`, `[]`, `{}`, `{"messages":"hi"}`, `{"messages":[],"prompt":[]}`, `{"prompt":null}`, `{"prompt":"a"`,
		"{\"prompt\":\"\xff\"}", `{"prompt":"a","x":` + strings.Repeat("[", 1e5) + strings.Repeat("]", 1e5) + `}`,
	} {
		for _, a := range all {
			if _, err := a.Parse([]byte(body)); !errors.Is(err, ErrUnparsed) {
				t.Errorf("%s accepted %.40q", a.Name, body)
			}
		}
	}
}

func TestSpliceReplacesTextsAndKeepsEveryOtherByte(t *testing.T) {
	r := parse(t, Chat, richChat)
	m := r.Messages
	got := Splice([]byte(richChat), []Edit{
		{r.Tools[0].Description, "E"}, {m[0].Parts[0].Text, "A"}, {m[1].Parts[0].Text, "B\n"}, {m[2].Reasoning, "C"},
		{m[2].Calls[0].Arguments, "{}"}, {m[3].Parts[0].Text, "D"}, {m[3].Reasoning, "has no place"},
	})
	same(t, "chat", string(got), strings.NewReplacer(`"sys \u00e9\n\"<"`, `"A"`, `"part"`, `"B\n"`, `"think"`, `"C"`,
		`"{\"zone\": 1}"`, `"{}"`, `"result"`, `"D"`, `"about"`, `"E"`).Replace(richChat))

	const prompts = "\n" + `{"prompt": [ "a" , "b" ]}`
	second := parse(t, Completions, prompts).Messages[1].Parts[0].Text
	same(t, "completions", string(Splice([]byte(prompts), []Edit{{second, "c"}})), strings.Replace(prompts, `"b"`, `"c"`, 1))
}

func TestFieldsChangeOnlyWhatTheyName(t *testing.T) {
	const kept = `"seed":9007199254740993,"vendor_x":{"b": 1, "a": 2, "stop": 3}`
	f := Fields{}
	f.SetModel(`a"b`)
	f.SetStream(true)
	f.SetOutput(9, ForceMinTokens)
	f.DropCredentials()
	got := f.Apply([]byte(`{"model":"x","stop":["."],"api\u005fkey":"k",` + kept + `,"max_completion_tokens":1,"model":"y"}`))
	same(t, "body", string(got), `{`+kept+`,"ignore_eos":true,"max_tokens":9,"min_tokens":9,"model":"a\"b",`+
		`"stream":true,"stream_options":{"include_usage":true}}`)
	same(t, "valid", json.Valid(got), true)
	same(t, "model", ModelOf(got), `a"b`)
	same(t, "emptied", string(Fields{"a": ""}.Apply([]byte(`{"a":1}`))), "{}")
}

func TestRoutesAreKnownUnderAPrefixAndWithoutV1(t *testing.T) {
	for path, want := range map[string]*API{
		"/v1/chat/completions": Chat, "/team/v1/chat/completions/": Chat, "/chat/completions": Chat,
		"/v1/completions": Completions, "/completions": Completions,
		"/v1/chat/completions/batch": nil, "/v1/completions/render": nil, "/v1/messages/count_tokens": nil, "/v2/rerank": Rerank, "/score": Score, "/": nil,
	} {
		same(t, path, ByPath(path), want)
	}
}

func TestSessionHeadersAreTriedInOrder(t *testing.T) {
	for want, h := range map[[2]string]http.Header{
		{"", ""}:           {"X-User-Id": {"u"}},
		{"own", ""}:        {"X-Thread": {"own"}, "X-Session-Id": {"s"}},
		{"s", ""}:          {"X-Session-Id": {"s"}, "X-Litellm-Trace-Id": {"t"}},
		{"d", "p"}:         {"X-Dynamo-Session-Id": {"d"}, "X-Dynamo-Parent-Session-Id": {"p"}},
		{"root/a", "root"}: {claudeSession: {"root"}, "X-Claude-Code-Agent-Id": {"a"}},
	} {
		session, parent := HeaderSession(h, "x-thread")
		same(t, "ids", [2]string{session, parent}, want)
	}
}
