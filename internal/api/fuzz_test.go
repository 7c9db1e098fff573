package api

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Whatever parses can be edited and encoded into JSON that parses again.
func FuzzRequest(f *testing.F) {
	for i, a := range all {
		f.Add(uint8(i), sampleBody(f, a))
	}
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		a := all[int(which)%len(all)]
		asked := a.AskForUsage(body, newBuffer)
		a.Opening(body)
		r, err := a.ParseReadable(body)
		if err != nil {
			return
		}
		var edits []Edit
		for _, m := range r.Messages {
			for _, p := range m.Parts {
				edits = append(edits, Edit{p.Text, "\"changed\""})
			}
		}
		written := [][]byte{r.Encode(), Splice(body, edits), a.Edit(body, Fields{"model": `"m"`})}
		if asked != nil {
			written = append(written, asked)
		}
		if a == Responses {
			inlined, err := Inline(body, []Stored{{Body: body}})
			if err != nil {
				t.Fatal(err)
			}
			written = append(written, inlined)
		}
		for i, out := range written {
			if _, err := a.Parse(out); err != nil {
				t.Errorf("form %d does not parse (valid JSON: %v): %s", i, json.Valid(out), out)
			}
		}
	})
}

// A stream reads, and is filtered, the same wherever the network cuts it.
func FuzzStream(f *testing.F) {
	for i, a := range all[:4] {
		name := map[*API]string{Chat: "chat_stream_usage", Completions: "completions_stream_usage", Responses: "responses_length_stream", Messages: "messages_tool_stream"}[a]
		_, body := meterRecording(f, a, "../../testdata/wire/vllm/"+name+".response.http")
		f.Add(uint8(i), body[max(0, len(body)-1500):], uint16(700))
	}
	f.Fuzz(func(t *testing.T, which uint8, stream []byte, at uint16) {
		read := func(contentType string, pieces ...[]byte) (Result, string) {
			m := all[int(which)%len(all)].NewMeter(200, contentType)
			m.KeepText = true
			var texts []string
			for _, piece := range pieces {
				m.Feed(piece, 0)
				texts = append(texts, string(piece))
			}
			return m.Finish(EndClean), filter(texts...)
		}
		read("application/json", stream)
		whole, filtered := read("text/event-stream", stream)
		cut := int(at) % (len(stream) + 1)
		pieced, refiltered := read("text/event-stream", stream[:cut], stream[cut:])
		if diff := cmp.Diff(whole, pieced, cmpopts.IgnoreUnexported(Message{}, Text{})); diff != "" {
			t.Error(diff)
		}
		hasUsage := bytes.Contains(stream, []byte("prompt_tokens")) || bytes.Contains(stream, []byte("completion_tokens"))
		if !hasUsage && (filtered != string(stream) || refiltered != filtered) {
			t.Errorf("a stream without usage was changed to %q and %q", filtered, refiltered)
		}
		if reply := EncodeReply(whole.Choices); !json.Valid(reply) {
			t.Errorf("the reply is not JSON: %s", reply)
		}
	})
}
