package api

import (
	"bytes"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

const (
	maxReply     = 64 << 20 // of one event, one unstreamed body, or all the text
	maxErrorBody = 4 << 10  // enough to tell the error's class
)

// Ending is how a reply's body came to an end.
type Ending int

// Endings.
const (
	EndClean     Ending = iota // the server finished the body
	EndBroken                  // the connection failed
	EndCancelled               // the client left
	EndTimeout                 // the server was silent for too long
)

// Usage holds the server's token counts; nil is unknown.
type Usage struct{ Prompt, Output, Reasoning, Cached *int }

// Result is what a Meter saw. Times are those given to Feed; they are set only
// for a stream, and FirstAnswer only if Answered.
type Result struct {
	Outcome      string // as in a trace
	ErrorClass   string // for an http_error, if we recognise it
	FinishReason string // of the first choice
	ID, Model    string // as the server sent them; the client's data may be in both
	Usage        Usage
	Choices      []Message // if the meter kept text, and it was within bounds

	Streamed                bool
	Events                  int // with text, reasoning or tool-call data
	FirstOutput, LastOutput time.Duration
	Answered                bool // some text was neither reasoning nor a tool call
	FirstAnswer             time.Duration
	Gaps                    []time.Duration
}

// Meter follows one reply as it arrives.
type Meter struct {
	KeepText bool
	KeepGaps bool

	api     *API
	status  int
	events  eventScanner
	last    lastEvent
	body    []byte // of an unstreamed reply or an error
	choices []*choice
	text    int
	failed  bool // an error arrived inside a 200
	tooBig  bool
	calls   int  // opened with openCall
	pooled  bool // a pooling reply had its results
	result  Result
}

// NewMeter starts following a reply whose headers have arrived.
func (a *API) NewMeter(status int, contentType string) *Meter {
	m := &Meter{api: a, status: status}
	m.result.Streamed = m.accepted() && IsEventStream(contentType)
	return m
}

// IsEventStream reports whether a Content-Type announces server-sent events.
func IsEventStream(contentType string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(contentType)), "text/event-stream")
}

func (m *Meter) accepted() bool { return m.status >= 200 && m.status < 300 }

// Feed takes the next bytes of the body and the time at which they were read.
func (m *Meter) Feed(p []byte, at time.Duration) {
	switch {
	case !m.accepted():
		m.body = append(m.body, p[:min(len(p), maxErrorBody-len(m.body))]...)
	case m.tooBig:
	case len(m.body)+m.events.buffered()+len(p) > maxReply:
		m.tooBig, m.body, m.events = true, nil, eventScanner{}
	case m.result.Streamed:
		m.events.scan(p, func(data []byte) { m.readEvent(data, at) })
	default:
		m.body = append(m.body, p...)
	}
}

// Events is the number of output events so far.
func (m *Meter) Events() int { return m.result.Events }

// Buffered is roughly how many bytes the meter holds.
func (m *Meter) Buffered() int { return len(m.body) + m.events.buffered() + min(m.text, maxReply) }

func (m *Meter) readEvent(data []byte, at time.Duration) {
	var held output
	if d, repeated := m.last.repeatedBy(data); repeated {
		held = m.take(m.last.index, d)
	} else {
		held = m.api.readReply(m, gjson.Parse(jsonscan.View(data)))
		m.last.keep(data)
	}
	r := &m.result
	if held.answer && !r.Answered {
		r.Answered, r.FirstAnswer = true, at
	}
	if !held.any {
		return
	}
	if r.Events == 0 {
		r.FirstOutput = at
	} else if m.KeepGaps {
		r.Gaps = append(r.Gaps, at-r.LastOutput)
	}
	r.Events++
	r.LastOutput = at
}

// output says whether an event held any output, and any answer text.
type output struct{ any, answer bool }

// A choiceReader reads the replies of an API that has a list of choices, each
// with its output in the member named streamed, or else in whole.
type choiceReader struct {
	streamed, whole string
	read            func(said gjson.Result) delta
}

func (c choiceReader) readReply(m *Meter, reply gjson.Result) (all output) {
	for name, value := range jsonscan.Members(reply) {
		switch name {
		case "usage":
			if value.IsObject() {
				m.result.Usage = readUsage(value)
			}
		case "choices":
			for choice := range jsonscan.Elements(value) {
				one := c.readChoice(m, choice)
				all = output{all.any || one.any, all.answer || one.answer}
			}
		default:
			m.readCommon(name, value)
		}
	}
	return all
}

func (c choiceReader) readChoice(m *Meter, choice gjson.Result) output {
	var index int
	var reason string
	var said gjson.Result
	for name, value := range jsonscan.Members(choice) {
		switch {
		case name == "index":
			index = bounded(value, maxChoices-1)
		case name == "finish_reason":
			reason = finishReason(value)
		case name == c.streamed, name == c.whole && !said.Exists():
			said = value
		}
	}
	m.finish(index, reason)
	return m.add(index, c.read(said))
}

// readCommon reads the members that every API's replies have.
func (m *Meter) readCommon(name string, value gjson.Result) {
	keep := func(into *string) {
		if *into != str(value) {
			*into = strings.Clone(str(value)) // or it would hold on to the whole reply
		}
	}
	switch name {
	case "id":
		keep(&m.result.ID)
	case "model":
		keep(&m.result.Model)
	case "error":
		m.failed = m.failed || value.Type != gjson.Null
	case "object":
		m.failed = m.failed || value.Str == "error" // vLLM up to 0.10
	}
}

func (m *Meter) identify(reply gjson.Result) {
	for name, value := range jsonscan.Members(reply) {
		m.readCommon(name, value)
	}
}

func (m *Meter) choice(index int) *choice {
	for len(m.choices) <= index {
		m.choices = append(m.choices, &choice{})
	}
	return m.choices[index]
}

func (m *Meter) add(index int, d delta) output {
	m.last.note(index, d)
	return m.take(index, d)
}

func (m *Meter) take(index int, d delta) output {
	if c := m.choice(index); m.KeepText {
		m.text += d.size()
		if m.text <= maxReply {
			c.add(d)
		}
	}
	return output{d.size() > 0, d.content != ""}
}

// addMessage adds what an unstreamed reply said.
func (m *Meter) addMessage(said Message) {
	m.add(0, delta{reasoning: said.Reasoning.Value})
	for _, p := range said.Parts {
		if p.Media == "" {
			m.add(0, delta{content: p.Text.Value})
		}
	}
	for _, c := range said.Calls {
		m.add(0, m.openCall(c.Name, c.Arguments.Value))
	}
}

// openCall and extendCall serve the APIs that send one call after another.
func (m *Meter) openCall(name, arguments string) delta {
	m.calls++
	return delta{calls: []callDelta{{m.calls - 1, name, arguments}}}
}

func (m *Meter) extendCall(arguments gjson.Result) (d delta) {
	d.calls = []callDelta{{index: max(0, m.calls-1), arguments: d.take(arguments)}}
	return d
}

func (m *Meter) finish(index int, reason string) {
	if reason != "" {
		m.choice(index).finish = reason
		m.failed = m.failed || reason == "abort" || reason == "error"
	}
}

func readUsage(v gjson.Result) Usage {
	u := Usage{
		Prompt:    count(v.Get("prompt_tokens")),
		Output:    count(v.Get("completion_tokens")),
		Reasoning: count(v.Get("completion_tokens_details.reasoning_tokens")),
		Cached:    count(v.Get("prompt_tokens_details.cached_tokens")),
	}
	if u.Reasoning == nil {
		u.Reasoning = count(v.Get("reasoning_tokens")) // SGLang
	}
	return u
}

// Finish ends the reply and judges it. Call it once.
func (m *Meter) Finish(end Ending) Result {
	r := &m.result
	if m.accepted() && !r.Streamed && jsonscan.Valid(jsonscan.View(m.body)) {
		m.api.readReply(m, gjson.Parse(jsonscan.View(m.body)))
	}
	r.Outcome = m.outcome(end)
	if !m.accepted() {
		r.ErrorClass = errorClass(m.body)
	}
	if len(m.choices) > 0 {
		r.FinishReason = m.choices[0].finish
	}
	if m.KeepText && m.text <= maxReply && !m.tooBig {
		for _, c := range m.choices {
			r.Choices = append(r.Choices, c.message())
		}
	}
	return *r
}

func (m *Meter) outcome(end Ending) string {
	finished := len(m.choices) > 0 || m.pooled
	for _, c := range m.choices {
		finished = finished && c.finish != ""
	}
	switch {
	case !m.accepted():
		return "http_error"
	case m.failed:
		return "stream_error"
	case end == EndBroken:
		return "truncated"
	case end == EndTimeout:
		return "timeout"
	case finished, m.tooBig && end == EndClean:
		// Many clients hang up at the finish reason; they got their reply.
		return "ok"
	case end == EndCancelled:
		return "cancelled"
	case m.result.Events == 0 && (m.result.Streamed || len(m.choices) == 0):
		return "empty"
	default:
		return "truncated"
	}
}

// Classes of refusal that call for different advice.
const (
	ErrorContextLength = "context_length"
	ErrorToolChoice    = "tool_choice"
	ErrorChatTemplate  = "chat_template"
)

// errorClass is all that is ever kept of an error, whose text can quote the prompt.
func errorClass(body []byte) string {
	has := func(s string) bool { return bytes.Contains(body, []byte(s)) }
	switch {
	case has("maximum context length"), has("context size"), has("context length"), has("maximum model length"):
		return ErrorContextLength
	case has("--enable-auto-tool-choice"), has("--tool-call-parser"), has("--jinja"):
		return ErrorToolChoice
	case has("chat template"):
		return ErrorChatTemplate
	}
	return ""
}
