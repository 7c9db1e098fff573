package api

import (
	"fmt"
	"strconv"
	"testing"
)

// tokenEvents are as vLLM writes them. With logprobs, each differs from the last in more than its text.
func tokenEvents(logprobs bool) (events [][]byte) {
	for i, token := range []string{" the", " quick", ",", "\n\n", " é", `"`, " fox", " jumps"} {
		extra := "null"
		if logprobs {
			extra = fmt.Sprintf(`{"content":[{"logprob":-0.%d}]}`, i)
		}
		events = append(events, fmt.Appendf(nil, `data: {"id":"chatcmpl-93a7c30ac6d237b0","object":"chat.completion.chunk","created":1798170215,`+
			`"model":"org/model-8B-Instruct","choices":[{"index":0,"delta":{"content":%s},"logprobs":%s,"finish_reason":null,"token_ids":null}]}`+"\n\n",
			strconv.Quote(token), extra))
	}
	return events
}

func BenchmarkFeed(b *testing.B) {
	for _, c := range []struct{ text, logprobs bool }{{false, false}, {true, false}, {true, true}} {
		b.Run(fmt.Sprintf("text=%v,logprobs=%v", c.text, c.logprobs), func(b *testing.B) {
			events := tokenEvents(c.logprobs)
			var m *Meter
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%512 == 0 {
					m = Chat.NewMeter(200, "text/event-stream")
					m.KeepText = c.text
				}
				m.Feed(events[i%len(events)], 0)
			}
		})
	}
}

func BenchmarkFilter(b *testing.B) {
	events := tokenEvents(false)
	var f UsageFilter
	for i := 0; b.Loop(); i++ {
		f.Filter(events[i%len(events)])
	}
}
