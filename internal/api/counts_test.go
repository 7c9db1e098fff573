package api

import (
	"fmt"
	"strings"
	"testing"
)

func stream(a *API, events ...string) Result {
	m := a.NewMeter(200, "text/event-stream")
	for _, e := range events {
		m.Feed([]byte("data: "+e+"\n\n"), 0)
	}
	return m.Finish(EndClean)
}

func TestCountsSpreadOverSeveralEventsAreJoined(t *testing.T) {
	const (
		prompt = `"prompt_tokens":100,"prompt_tokens_details":{"cached_tokens":96}`
		parts  = `"input_tokens":1,"cache_read_input_tokens":96,"cache_creation_input_tokens":3`
		said   = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}}`
	)
	usage := func(members string) string { return `{"choices":[],"usage":{` + members + `}}` }
	own := func(index, tokens int) string {
		return fmt.Sprintf(`{"choices":[{"index":%d,"delta":{"content":"a"}}],"usage":{%s,"completion_tokens":%d}}`, index, prompt, tokens)
	}
	message := func(first, last string) Result {
		return stream(Messages, `{"type":"message_start","message":{"usage":{`+first+`}}}`, said,
			`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{`+last+`}}`)
	}
	for name, got := range map[string]Result{
		"the prompt first":       stream(Chat, usage(prompt), word, stop, usage(`"completion_tokens":4`)),
		"zeros for the rest":     stream(Chat, usage(prompt+`,"completion_tokens":0`), word, stop, usage(`"prompt_tokens":0,"completion_tokens":4`)),
		"details apart":          stream(Chat, word, stop, counted(4), usage(`"prompt_tokens_details":{"cached_tokens":96}`)),
		"a total without them":   stream(Chat, word, stop, usage(prompt), counted(4)),
		"an empty one last":      stream(Chat, word, stop, usage(prompt+`,"completion_tokens":4`), usage("")),
		"each choice its own":    stream(Chat, own(0, 1), own(1, 1), own(0, 2), own(1, 2)),
		"choices that run on":    stream(Chat, own(0, 1), own(1, 2), own(0, 3), own(1, 4)),
		"Messages":               message(parts, `"output_tokens":4`),
		"Messages, at the end":   message(`"input_tokens":0`, parts+`,"output_tokens":4`),
		"Messages, in part":      message(parts, `"input_tokens":1,"output_tokens":4`),
		"Messages, with zeros":   message(parts, `"input_tokens":0,"cache_read_input_tokens":0,"output_tokens":4`),
		"Messages, whole again":  message(parts, `"input_tokens":100,"output_tokens":4`),
		"Messages, split at end": message(`"input_tokens":100`, parts+`,"output_tokens":4`),
		"Responses": stream(Responses,
			`{"type":"response.created","response":{"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":96}}}}`,
			`{"type":"response.completed","response":{"status":"completed","usage":{"output_tokens":4}}}`),
	} {
		same(t, name, got.Usage, Usage{Prompt: new(100), Cached: new(96), Output: new(4)})
	}
}

func TestNoTokensIsBelievedOnlyOfASilentReply(t *testing.T) {
	same(t, "silent", stream(Chat, role, stop, counted(0)).Usage.Output, new(0))
	same(t, "with text", stream(Chat, word, stop, counted(0)).Usage.Output, nil)
}

func TestARefusalInsideA200KeepsItsCode(t *testing.T) {
	const full = `{"error":{"object":"error","message":"The request queue is full.","code":503}}`
	for name, c := range map[string]struct {
		got  Result
		want int
	}{
		"a full queue":     {stream(Chat, full, "[DONE]"), 503},
		"after the role":   {stream(Chat, role, full), 503},
		"unstreamed":       {whole(200, full), 503},
		"a rate limit":     {stream(Completions, strings.Replace(full, "503", `"429"`, 1)), 429},
		"Responses":        {stream(Responses, `{"type":"error","code":503}`), 503},
		"after some text":  {stream(Chat, word, full), 0},
		"a crash":          {stream(Chat, strings.Replace(full, "503", "500", 1)), 0},
		"a code in a word": {stream(Chat, strings.Replace(full, "503", `"busy"`, 1)), 0},
	} {
		same(t, name, fmt.Sprint(c.got.Outcome, c.got.Refusal), fmt.Sprint("stream_error", c.want))
	}
}

func TestFilterRemovesAGatewaysUsageEvents(t *testing.T) {
	const reply, done = "data: " + word + "\n\ndata: " + stop + "\n\n", "data: [DONE]\n\n"
	event := func(choices, usage string) string {
		return `data: {"choices":[` + choices + `],"usage":{` + usage + "}}\n\n"
	}
	const both = `"prompt_tokens":1,"completion_tokens":1`
	for name, added := range map[string]string{
		"an empty choice": event(`{"index":0,"delta":{}}`, both),
		"an empty text":   event(`{"index":0,"text":"","finish_reason":null}`, both),
		"two events":      event("", `"prompt_tokens":1`) + event("", `"completion_tokens":1`),
	} {
		for _, pieces := range cuts(reply + added + done) {
			if got := filter(pieces...); got != reply+done {
				t.Fatalf("%s, cut at %d: got %q", name, len(pieces[0]), got)
			}
		}
	}
	spoken := reply + event(`{"index":1,"delta":{"content":"a"}}`, both) + done
	same(t, "an event with text", filter(spoken), spoken)
}
