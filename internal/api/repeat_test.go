package api

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// escapedText is a JSON string in which escapes and plain text alternate at random.
func escapedText(random *rand.Rand) string {
	pieces := []string{`\"`, `\\`, `\n`, "a", "é", "}", `\u00e9`, `\ud83d\ude00`, `\ud83d`, strings.Repeat("long ", 9)}
	var text string
	for range random.IntN(12) {
		text += pieces[random.IntN(len(pieces))]
	}
	return `"` + text + `"`
}

func TestRepeatedEventsReadAsIfEachWereParsed(t *testing.T) {
	forms := map[*API][]string{
		Chat: {
			says(`"content":$`), says(`"reasoning":$`), says(`"reasoning":$,"reasoning_content":$`), says(`"reasoning":"r","reasoning_content":$`),
			says(`"content":"a","refusal":$`), says(`"content":$,"reasoning":"r"`), says(`"tool_calls":[{"index":1,"function":{"arguments":$}}]`),
			says(`"tool_calls":[{"function":{"name":"f","arguments":$}}]`), says(`"tool_calls":[{"function":{}},{"function":{"arguments":$}}]`),
			`{"id":$,"choices":[{"delta":{"content":"a"}}]}`, `{"id":"b","choices":[{"index":1,"delta":{"content":$},"finish_reason":"stop"}]}`,
			`{"choices":[{"delta":{"content":"a"}},{"index":1,"delta":{"content":$}}]}`, `{"choices":[{"delta":{"content":$}}],"usage":{"prompt_tokens":3}}`,
		},
		Completions: {`{"choices":[{"text":$}]}`, ` {"choices":[{"index":2,"text":$`},
		Messages: {
			`{"type":"content_block_delta","delta":{"text":$}}`, `{"type":"content_block_delta","delta":{"thinking":$}}`,
			`{"type":"content_block_delta","delta":{"partial_json":$}}`, `{"type":"content_block_start","content_block":{"type":"tool_use","name":$}}`,
		},
		Responses: {`{"type":"response.output_text.delta","delta":$}`, `{"delta":$,"type":"response.function_call_arguments.delta"}`},
	}
	for a, forms := range forms {
		random := rand.New(rand.NewPCG(5, 6))
		for range 40 {
			quick, parsing := a.NewMeter(200, "text/event-stream"), a.NewMeter(200, "text/event-stream")
			quick.KeepText, quick.KeepGaps, parsing.KeepText, parsing.KeepGaps = true, true, true, true
			var form string
			var buffer []byte
			for i := range 60 {
				if i%6 == 0 {
					form = forms[random.IntN(len(forms))]
				}
				text := []string{escapedText(random), escapedText(random), `"a"`, `""`, `"a","content":"b"`, `"a\"`, `"\x"`, "null"}[random.IntN(8)]
				buffer = append(buffer[:0], "data: "+strings.ReplaceAll(form, "$", text)+"\n\n"...)
				quick.Feed(buffer, time.Duration(i))
				parsing.last = lastEvent{}
				parsing.Feed(buffer, time.Duration(i))
				clear(buffer) // as the next read would
			}
			same(t, a.Name, quick.Finish(EndClean), parsing.Finish(EndClean))
		}
	}
}

func TestATokenCostsNoAllocation(t *testing.T) {
	for _, keep := range []bool{false, true} {
		events := tokenEvents(false)
		m := Chat.NewMeter(200, "text/event-stream")
		m.KeepText = keep
		same(t, "allocations", testing.AllocsPerRun(100, func() {
			for _, event := range events {
				m.Feed(event, 0)
			}
		}), 0)
		same(t, "events", m.Events(), 101*len(events))
	}
}
