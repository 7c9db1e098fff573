package api

import (
	"bytes"
	"net/http"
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

// Result is what a Meter saw. Times are those given to Feed; they are set only
// for a stream, and FirstAnswer only if Answered.
type Result struct {
	Outcome      string // as in a trace
	ErrorClass   string // for an http_error or a Refusal, if we recognise it
	Refusal      int    // the status of an error that turned the request away inside a 2xx
	Silent       bool   // there was no output of any kind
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
	Pace                    Pace // if the meter kept gaps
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

	now        time.Duration // of the event being read
	spoke      bool          // there was output
	summarized bool          // reasoning came as a summary
	atFirst    int           // the running count of tokens in the first output event
	totalled   bool          // counts came in an event of no choice
	prompt     promptParts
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

// Beyond reports whether there have been more output events than this, or more text than they could hold.
func (m *Meter) Beyond(events int) bool {
	const longestToken = 256
	return m.result.Events > events || m.text > longestToken*events
}

// Buffered is roughly how many bytes the meter holds.
func (m *Meter) Buffered() int { return len(m.body) + m.events.buffered() + min(m.text, maxReply) }

func (m *Meter) readEvent(data []byte, at time.Duration) {
	var held output
	m.now = at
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
		r.FirstOutput, m.atFirst = at, orZero(r.Usage.Output)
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
	var usage Usage
	var index, choices int
	for name, value := range jsonscan.Members(reply) {
		switch name {
		case "usage":
			if value.IsObject() {
				usage = readUsage(value)
			}
		case "choices":
			for choice := range jsonscan.Elements(value) {
				var one output
				index, one = c.readChoice(m, choice)
				choices++
				all = output{all.any || one.any, all.answer || one.answer}
			}
		default:
			m.readCommon(name, value)
		}
	}
	m.result.Usage.update(usage)
	if usage.Output != nil && choices == 1 {
		m.choice(index).tokens = *usage.Output
	} else if usage.Output != nil {
		m.totalled = true
	}
	return all
}

func (c choiceReader) readChoice(m *Meter, choice gjson.Result) (index int, held output) {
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
	return index, m.add(index, c.read(said))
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
		m.readRefusal(value)
	case "object":
		m.failed = m.failed || value.Str == "error" // vLLM up to 0.10
	}
}

// readRefusal keeps the code of an error that takes the place of a status. SGLang
// sends its 200 before it finds that its queue is full.
func (m *Meter) readRefusal(failure gjson.Result) {
	if m.spoke || !failure.IsObject() {
		return
	}
	if code := int(failure.Get("code").Int()); code >= 400 && code < 500 || code == http.StatusServiceUnavailable {
		m.result.Refusal, m.result.ErrorClass = code, errorClass([]byte(failure.Raw))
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
	c, some := m.choice(index), d.size() > 0
	m.spoke = m.spoke || some
	if some && m.KeepGaps && m.result.Streamed {
		if c.flows == nil {
			c.flows = &flows{}
		}
		c.flows.add(d, m.now)
	}
	if m.KeepText {
		m.text += d.size()
		if m.text <= maxReply {
			c.add(d)
		}
	}
	return output{some, d.content != ""}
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
	r.Silent = m.accepted() && !m.spoke && !m.tooBig
	m.settleOutput()
	r.Pace = m.pace()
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
	case has("maximum context length"), has("context size"), has("context length"), has("maximum model length"),
		has("should not exceed max_num_tokens"):
		return ErrorContextLength
	case has("--enable-auto-tool-choice"), has("--tool-call-parser"), has("--jinja"):
		return ErrorToolChoice
	case has("chat template"):
		return ErrorChatTemplate
	}
	return ""
}
