package api

import (
	"net/http"
	"testing"

	"github.com/tidwall/gjson"
)

func TestEncodingKeepsWhatChangesTheServersWork(t *testing.T) {
	const turn = `"messages":[{"role":"user","content":"a"}]`
	for _, c := range []struct {
		api              *API
		body, path, want string
	}{
		{Chat, turn + `,"temperature":0.004`, "temperature", "0.01"},
		{Chat, turn + `,"top_p":0.001`, "top_p", "0.01"},
		{Chat, turn + `,"top_k":5000`, "top_k", "1000"},
		{Chat, turn + `,"prompt_logprobs":-1`, "prompt_logprobs", "-1"},
		{Chat, turn + `,"structured_outputs":{"json_object":true}`, "response_format.type", `"json_object"`},
		{Chat, turn + `,"structured_outputs":{"json":"{\"type\":\"array\"}"}`, "response_format.json_schema.schema", `{"type":"array"}`},
		{Chat, turn + `,"guided_json":{"type":"array"}`, "[guided_json,response_format]", `[{"type":"array"}]`},
		{Completions, `"prompt":"a","max_tokens":null`, "max_tokens", "null"},
		{Responses, `"input":"a","truncation":"auto"`, "truncation", `"auto"`},
		{Responses, `"input":[{"role":"assistant","content":"a","status":"incomplete"}]`, "input.0.status", `"incomplete"`},
		{Responses, `"input":"a","tools":[{"type":"namespace","name":"n","tools":[{"type":"function","name":"f"}]}]`, "tools.0.tools.#.name", `["f"]`},
		{Messages, turn + `,"output_config":{"effort":"low","format":{"type":"json_schema","schema":{}}}`, "output_config.[effort,format.type]", `["low","json_schema"]`},
		{Messages, turn + `,"tools":[{"name":"f"}],"tool_choice":{"type":"any","disable_parallel_tool_use":true}`, "tool_choice.disable_parallel_tool_use", "true"},
		{Messages, `"tools":[{"name":"f","defer_loading":true},{"name":"g"}],"messages":[{"role":"user","content":"a"},{"role":"system","content":[
			{"type":"tool_addition","tool":{"name":"f"}},{"type":"tool_removal","tool":{"name":"g"}}]}]`, "tools.#.[name,defer_loading]", `[["f"]]`},
	} {
		encoded := parse(t, c.api, "{"+c.body+"}").Encode()
		same(t, c.body, gjson.GetBytes(encoded, c.path).Raw, c.want)
	}
}

func TestAForcedLengthLeavesNoThinkingBudgetAboveIt(t *testing.T) {
	for tokens, want := range map[int]string{2000: "adaptive", 2001: "enabled"} {
		f := Fields{}
		f.SetOutput(tokens, ForceLimit)
		edited := Messages.Edit([]byte(`{"thinking":{"type":"enabled","budget_tokens":2000}}`), f)
		same(t, "thinking", gjson.GetBytes(edited, "thinking.type").Str, want)
	}
}

func TestHeadersSetThePriorityOrAreNotedWithoutTheirValues(t *testing.T) {
	header := http.Header{}
	header.Set("X-Vllm-Priority", "-3")
	header.Set("X-data-parallel-rank", "secret")
	body, leftOut := Chat.SteeringOf(header).Apply([]byte(`{"priority":7}`))
	same(t, "chat", string(body)+string(leftOut), `{"priority":-3}{"headers/x-data-parallel-rank":true}`)
	body, leftOut = Messages.SteeringOf(header).Apply([]byte(`{}`))
	same(t, "messages", string(body)+string(leftOut), `{}{"headers/x-data-parallel-rank":true,"headers/x-vllm-priority":true}`)
}
