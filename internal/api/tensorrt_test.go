package api

import (
	"net/http"
	"strings"
	"testing"
)

// The bodies here follow TensorRT-LLM's source. None was recorded from a server.

func TestTensorRTsPromptLimitIsAContextError(t *testing.T) {
	m := Chat.NewMeter(http.StatusBadRequest, "application/json")
	m.Feed([]byte(`{"object":"error","message":"The prompt length (9000.0) should not exceed max_num_tokens (8192)","code":400}`), 0)
	same(t, "class", m.Finish(EndClean).ErrorClass, ErrorContextLength)
}

func TestTensorRTsHandoffIsNotReplayed(t *testing.T) {
	f := Fields{}
	f.DropRouting()
	body := `{"model":"m","disaggregated_params":{"request_type":"generation_only","ctx_info_endpoint":"tcp://worker:1"}}`
	same(t, "body", string(f.Apply([]byte(body))), `{"model":"m"}`)
}

func TestTensorRTsStreamIsRead(t *testing.T) {
	events := []string{
		`{"choices":[{"index":0,"delta":{"role":"assistant"}}]} `, // it writes this space
		`{"choices":[{"index":0,"delta":{"content":"","reasoning_content":"Hm"},"avg_decoded_tokens_per_iter":1.0}]}`,
		`{"choices":[{"index":0,"delta":{"content":"","reasoning_content":""}}]}`,
		`{"choices":[{"index":0,"delta":{"content":"Hi","reasoning_content":""},"finish_reason":"length"}]}`,
		`{"choices":[],"usage":{"prompt_tokens":40,"total_tokens":43,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":32}}}`,
		`[DONE]`,
	}
	m := Chat.NewMeter(http.StatusOK, "text/event-stream; charset=utf-8")
	m.Feed([]byte("data: "+strings.Join(events, "\n\ndata: ")+"\n\n"), 0)
	r := m.Finish(EndClean)
	same(t, "outcome", r.Outcome, "ok")
	same(t, "events", r.Events, 2)
	same(t, "usage", r.Usage, Usage{Prompt: new(40), Output: new(3), Cached: new(32)})
}
