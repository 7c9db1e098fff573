package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func sampleBody(t testing.TB, a *API) []byte {
	body, err := os.ReadFile(filepath.Join("../../testdata/bodies", a.Name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	return body
}

// sketch is a request's structure in a line.
func sketch(r *Request) string {
	var messages []string
	for _, m := range r.Messages {
		text := m.Role
		if m.Reasoning.Value != "" {
			text += "+reasoning"
		}
		for _, p := range m.Parts {
			if p.Media != "" {
				text += "+" + p.Media
			}
		}
		messages = append(messages, text+strings.Repeat("+call", len(m.Calls)))
	}
	return fmt.Sprintf("%s; %d prompts, %d tools, %q, %q, limit %d", strings.Join(messages, " "), r.Prompts(), len(r.Tools), r.ToolChoice, r.Format, r.MaxTokens)
}

func TestEachAPIParsesToTheNeutralFormAndBack(t *testing.T) {
	for a, want := range map[*API]string{
		Chat:        `other user+image+image; 1 prompts, 0 tools, "", "", limit 0`,
		Completions: `prompt prompt; 2 prompts, 0 tools, "", "", limit 0`,
		Responses:   `system user+image assistant+reasoning+call tool @; 1 prompts, 1 tools, "named", "json_schema", limit 9`,
		Messages:    `system user+image assistant+reasoning+call+call tool tool user; 1 prompts, 1 tools, "named", "json_schema", limit 9`,
		Embeddings:  `prompt prompt; 2 prompts, 0 tools, "", "", limit 0`,
		Rerank:      `prompt document prompt document prompt document; 3 prompts, 0 tools, "", "", limit 0`,
		Score:       `prompt document prompt document; 2 prompts, 0 tools, "", "", limit 0`,
	} {
		r := parse(t, a, string(sampleBody(t, a)))
		same(t, a.Name, sketch(r), want)
		same(t, a.Name+" again", sketch(parse(t, a, string(r.Encode()))), want)
		same(t, a.Name+" by path", ByPath("/team"+a.Path).Name, a.Name)
	}
	if system := parse(t, Messages, string(sampleBody(t, Messages))).Messages[0]; len(system.Parts) != 1 {
		t.Errorf("the billing block was kept: %+v", system.Parts)
	}
}

func TestFieldsTakeEachAPIsOwnNames(t *testing.T) {
	for a, want := range map[*API]string{
		Chat:       `{"ignore_eos":true,"max_tokens":7,"min_tokens":7,"stream":true,"stream_options":{"include_usage":true}}`,
		Responses:  `{"ignore_eos":true,"max_output_tokens":7,"store":false,"stream":true}`,
		Messages:   `{"max_tokens":7,"stream":true}`,
		Embeddings: `{}`,
	} {
		f := Fields{}
		f.SetStream(true)
		f.SetOutput(7, ForceMinTokens)
		same(t, a.Name, string(a.Edit([]byte(`{}`), f)), want)
		if asked := a.AskForUsage([]byte(`{"stream":true}`), newBuffer) != nil; asked != (a == Chat) {
			t.Errorf("%s: asked for usage: %v", a.Name, asked)
		}
	}
}

func TestInlinedHistoryLeavesOutWhatTheServerDoes(t *testing.T) {
	first := Stored{
		Body:  []byte(`{"instructions":"old rules","input":"one"}`),
		Reply: []byte(`{"choices":[{"content":"two","reasoning":"hmm","tool_calls":[{"function":{"name":"f"}}]}]}`),
	}
	body, err := Inline([]byte(`{"instructions":"new rules","previous_response_id":"r","input":[{"role":"user","content":"three","x":1}]}`), []Stored{first})
	if err != nil {
		t.Fatal(err)
	}
	same(t, "body", string(body), `{"instructions":"new rules","input":[{"type":"message","role":"user","content":"one"},`+
		`{"type":"message","role":"assistant","content":"two"},{"role":"user","content":"three","x":1}]}`)
}

func TestAToolsCredentialsAreDropped(t *testing.T) {
	body := []byte(`{"tools":[{"type":"mcp","server_url":"u","authorization":"k","headers":{"a":"k"}},{"type":"function","name":"f"}]}`)
	f := Fields{}
	f.DropToolCredentials(body)
	same(t, "body", string(f.Apply(body)), `{"tools":[{"type":"mcp","server_url":"u"},{"type":"function","name":"f"}]}`)
	if !parse(t, Responses, `{"input":"x",`+string(body[1:])).Remote {
		t.Error("a tool that the server runs is not marked remote")
	}
}

func TestEveryTurnHasItsConversationsOpening(t *testing.T) {
	opening := func(messages string) uint64 {
		return Chat.Opening([]byte(`{"messages":[{"role":"system","content":"s"},` + messages + `]}`))
	}
	first := opening(`{"role":"user","content":"a"}`)
	if first != opening(`{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"}`) || first == opening(`{"role":"user","content":"b"}`) {
		t.Error("the opening does not follow the first user message")
	}
}

func meterRecording(t testing.TB, a *API, path string) (Result, []byte) {
	saved, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(saved)), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	m := a.NewMeter(resp.StatusCode, resp.Header.Get("Content-Type"))
	m.KeepText = true
	m.Feed(body, 0)
	return m.Finish(EndClean), body
}

func TestMeterReadsTheOtherAPIsOfRealServers(t *testing.T) {
	describe := func(name string) string {
		dialect, _, _ := strings.Cut(filepath.Base(name), "_")
		r, _ := meterRecording(t, ByName(dialect), "../../testdata/wire/"+name+".response.http")
		usage, _ := json.Marshal([]*int{r.Usage.Prompt, r.Usage.Cached, r.Usage.Output})
		said := ""
		for _, m := range r.Choices {
			for _, p := range m.Parts {
				said += p.Text.Value
			}
			for _, c := range m.Calls {
				said += fmt.Sprintf("call, valid JSON: %v", c.Name != "" && json.Valid([]byte(c.Arguments.Value)))
			}
		}
		return fmt.Sprintf("%s %s %s %d %s", r.Outcome, r.FinishReason, usage, r.Events, said)
	}
	for name, want := range map[string]string{
		"vllm/responses":                "ok stop [33,32,10] 0 Hello! How can I help you today?",
		"vllm/responses_stream":         "ok stop [33,32,10] 9 Hello! How can I help you today?",
		"vllm/responses_length_stream":  "ok length [12,0,2] 2 Hello!",
		"vllm/responses_tool":           "ok tool_calls [102,0,43] 0 call, valid JSON: true",
		"vllm/responses_tool_stream":    "ok tool_calls [102,96,43] 10 call, valid JSON: true",
		"vllm/responses_error_previous": "http_error  [null,null,null] 0 ",
		"vllm/messages":                 "ok stop [33,32,10] 0 Hello! How can I help you today?",
		"vllm/messages_stream":          "ok stop [33,32,10] 9 Hello! How can I help you today?",
		"vllm/messages_length_stream":   "ok length [12,0,2] 2 Hello!",
		"vllm/messages_tool":            "ok tool_calls [102,96,43] 0 call, valid JSON: true",
		"vllm/messages_tool_stream":     "ok tool_calls [102,96,43] 10 call, valid JSON: true",
		"vllm/embeddings":               "ok  [4,null,0] 0 ",
		"vllm/rerank":                   "ok  [15,null,0] 0 ",
		"vllm/score":                    "ok  [15,null,0] 0 ",
		"llamacpp/responses_stream":     "ok stop [33,32,10] 9 Hello! How can I help you today?",
		"llamacpp/messages_stream":      "ok stop [33,32,10] 9 Hello! How can I help you today?",
	} {
		same(t, name, describe(name), want)
	}
}

func TestAStreamWithoutItsLastEventIsTruncated(t *testing.T) {
	for a, last := range map[*API]string{Responses: "event: response.completed", Messages: "event: message_delta"} {
		_, body := meterRecording(t, a, "../../testdata/wire/vllm/"+a.Name+"_stream.response.http")
		start, _, _ := bytes.Cut(body, []byte(last))
		for tail, want := range map[string]string{"": "truncated", "data: {\"type\":\"error\",\"error\":{}}\n\n": "stream_error"} {
			m := a.NewMeter(200, "text/event-stream")
			m.Feed(append(bytes.Clone(start), tail...), 0)
			if r := m.Finish(EndClean); r.Outcome != want || r.Usage.Output != nil {
				t.Errorf("%s: %s with output %v, want %s", a.Name, r.Outcome, r.Usage.Output, want)
			}
		}
	}
}

// neverEncoded ignores what Parse only notes for ParseReadable.
var neverEncoded = cmp.Options{cmpopts.IgnoreFields(Request{}, "sentSchemaName"), cmpopts.IgnoreFields(Tool{}, "sentLax")}
