//go:build linux

package mock

import (
	"container/heap"
	"fmt"
	"strconv"
)

// Word is the text of every chunk but those of Script.Answers.
const Word = " tape"

// reply is a stream under way.
type reply struct {
	open, chat, usage, probe bool

	index        int // in Server.requests
	prompt       int
	sent, length int
	deltas       []string
	next         int64 // when the next chunk is due
}

const (
	streamHead = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\nTransfer-Encoding: chunked\r\n\r\n"
	models     = `{"object":"list","data":[{"id":"` + Model + `","object":"model","owned_by":"mock","root":"` + Model + `","max_model_len":1048576}]}`
)

func (s *Server) answer(c *conn, r request, arrived int64) {
	switch string(r.route) {
	case "POST /v1/chat/completions":
		s.begin(c, r, arrived, true)
	case "POST /v1/completions":
		s.begin(c, r, arrived, false)
	case "GET /v1/models":
		s.page(c, "200 OK", models)
	case "GET /health":
		s.page(c, "200 OK", "{}")
	default:
		s.page(c, "404 Not Found", "{}")
	}
}

func (s *Server) page(c *conn, status, body string) {
	s.write(c, fmt.Appendf(s.out[:0], "HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body))
}

func (s *Server) begin(c *conn, r request, arrived int64, chat bool) {
	c.reply = reply{chat: chat, usage: r.asks(`"include_usage"`), probe: r.probe, prompt: r.promptTokens(), length: s.script.Chunks}
	if !r.asks(`"stream"`) {
		s.answerWhole(c)
		return
	}
	c.open = true
	head := append(s.out[:0], streamHead...)
	if r.probe {
		c.length = 1
		s.sendChunk(c, head)
		return
	}

	if arrived == 0 {
		arrived = now()
		s.counts.Unstamped++
	}
	c.index, c.next = len(s.requests), arrived+int64(s.script.First)
	s.requests = append(s.requests, Request{Arrived: arrived, MaxTokens: r.maxTokens(), Beside: s.counts.Open()})
	s.counts.Arrived++
	if s.script.AsAsked {
		c.length = max(1, r.maxTokens())
	}
	if s.script.Numbered {
		c.prompt = len(s.requests)
	}
	if r.answer >= 0 && r.answer < len(s.script.Answers) {
		c.deltas = s.script.Answers[r.answer]
		c.length = len(c.deltas)
	}
	if s.script.First > 0 {
		s.write(c, head)
	} else if !s.sendChunk(c, head) {
		return
	}
	heap.Push(&s.due, c)
}

// answerWhole serves a probe that is not streamed. Nothing that is measured is of that kind.
func (s *Server) answerWhole(c *conn) {
	if !c.probe {
		s.fail(fmt.Errorf("request %d does not ask for a stream", len(s.requests)+1))
	}
	output := `"text":"` + Word + `"`
	if c.chat {
		output = `"message":{"role":"assistant","content":"` + Word + `"}`
	}
	c.sent = 1
	s.page(c, "200 OK", string(c.appendUsage([]byte(`{"model":"`+Model+`","choices":[{"index":0,`+output+`,"finish_reason":"length"}]`))))
}

// sendChunk writes out and then the next chunk, and reports whether more follow.
func (s *Server) sendChunk(c *conn, out []byte) bool {
	c.sent++
	last := c.sent == c.length || c.length == 0 && c.index < s.released
	s.event = c.appendChoice(c.appendOpening(s.event[:0]), last)
	out = appendEvent(out, s.event)
	if last {
		if c.usage {
			s.event = c.appendUsage(append(c.appendOpening(s.event[:0]), ']'))
			out = appendEvent(out, s.event)
		}
		out = append(appendEvent(out, []byte("[DONE]")), "0\r\n\r\n"...)
	}
	if !c.probe {
		s.counts.Chunks++
		if last {
			s.counts.Finished++
		}
		if c.sent == 1 {
			s.requests[c.index].FirstChunk = now()
		}
	}
	c.open = !last
	c.next += int64(s.script.Gap)
	s.write(c, out)
	return c.open
}

// appendEvent frames data as an event, and that as a piece of a chunked body.
func appendEvent(out, data []byte) []byte {
	out = strconv.AppendInt(out, int64(len("data: \n\n")+len(data)), 16)
	return append(append(append(out, "\r\ndata: "...), data...), "\n\n\r\n"...)
}

func (r *reply) appendOpening(b []byte) []byte {
	// Like a server's ids, these differ between replies and do not compress.
	b = strconv.AppendUint(append(b, `{"id":"chatcmpl-`...), uint64(r.index+1)*0x9e3779b97f4a7c15|1<<63, 16)
	if r.chat {
		b = append(b, `","object":"chat.completion.chunk"`...)
	} else {
		b = append(b, `","object":"text_completion"`...)
	}
	return append(b, `,"created":1767225600,"model":"`+Model+`","choices":[`...)
}

func (r *reply) appendChoice(b []byte, last bool) []byte {
	switch {
	case r.deltas != nil:
		b = append(append(b, `{"index":0,"delta":`...), r.deltas[r.sent-1]...)
	case r.chat:
		b = append(b, `{"index":0,"delta":{"content":"`+Word+`"}`...)
	default:
		b = append(b, `{"index":0,"text":"`+Word+`"`...)
	}
	if last {
		return append(b, `,"logprobs":null,"finish_reason":"length","token_ids":null}]}`...)
	}
	return append(b, `,"logprobs":null,"finish_reason":null,"token_ids":null}]}`...)
}

func (r *reply) appendUsage(b []byte) []byte {
	return fmt.Appendf(b, `,"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":0}}}`,
		r.prompt, r.sent, r.prompt+r.sent)
}
