package api

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Bounds on the indexes that a server may use, so that it cannot choose how
// much we allocate.
const (
	maxChoices = 4096
	maxCalls   = 1024
)

// delta is what one event, or a whole unstreamed reply, adds to a choice.
type delta struct {
	content   string
	reasoning string
	calls     []callDelta
	source    Text // a string of the event that went into it, for lastEvent
}

// take returns a string of the event, and notes where it stood.
func (d *delta) take(v gjson.Result) string {
	text := stringOf(v)
	if text.Value != "" {
		d.source = text
	}
	return text.Value
}

// spoken is the delta of an answer's text and of reasoning, either of which may be absent.
func spoken(content, reasoning gjson.Result) (d delta) {
	d.content = d.take(content)
	d.reasoning = d.take(reasoning)
	return d
}

type callDelta struct {
	index           int
	name, arguments string
}

func (d delta) size() int {
	n := len(d.content) + len(d.reasoning)
	for _, c := range d.calls {
		n += len(c.name) + len(c.arguments)
	}
	return n
}

// choice assembles one reply from its deltas.
type choice struct {
	content   []byte
	reasoning []byte
	calls     []struct{ name, arguments []byte }
	finish    string
	tokens    int    // as an event of this choice alone counted them
	flows     *flows // if the meter keeps gaps
}

func (c *choice) add(d delta) {
	c.content = append(c.content, d.content...)
	c.reasoning = append(c.reasoning, d.reasoning...)
	for _, call := range d.calls {
		if call.index >= maxCalls {
			continue
		}
		for len(c.calls) <= call.index {
			c.calls = append(c.calls, struct{ name, arguments []byte }{})
		}
		into := &c.calls[call.index]
		if string(into.name) != call.name { // some servers repeat the name in each delta
			into.name = append(into.name, call.name...)
		}
		into.arguments = append(into.arguments, call.arguments...)
	}
}

func (c *choice) message() Message {
	text := func(b []byte) string { return strings.ToValidUTF8(string(b), "\uFFFD") }
	m := Message{Role: RoleAssistant, Reasoning: Text{Value: text(c.reasoning)}}
	if len(c.content) > 0 {
		m.Parts = []Part{{Text: Text{Value: text(c.content)}}}
	}
	for _, call := range c.calls {
		m.Calls = append(m.Calls, Call{Name: text(call.name), Arguments: Text{Value: text(call.arguments)}})
	}
	return m
}

// finishReason admits known values only, since the field is stored as it is.
func finishReason(v gjson.Result) string {
	if str(v) == "" {
		return ""
	}
	for _, known := range []string{"stop", "length", "tool_calls", "function_call", "content_filter", "repetition", "abort", "error"} {
		if v.Str == known {
			return known
		}
	}
	return "other"
}

// EncodeReply writes a record's reply: one assistant message for each choice,
// whichever API produced it.
func EncodeReply(choices []Message) []byte {
	var reply Object
	objects(&reply, "choices", choices, encodeMessage)
	return reply.Bytes()
}

// ParseReply reads what EncodeReply wrote.
func ParseReply(reply []byte) []Message {
	if Overlong(reply) {
		return nil
	}
	var choices []Message
	for m := range jsonscan.Items(gjson.GetBytes(reply, "choices")) {
		choices = append(choices, parseMessage(m))
	}
	return choices
}
