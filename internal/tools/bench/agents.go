//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/trace"
)

// An agent's session begins with a system prompt, a task, and so many steps: 50 messages.
// A step is a tool call and its result, and each further turn adds one.
const (
	agentSteps      = 24
	agentStepBytes  = 19 * kb
	agentTurnBytes  = 3 * kb // some 800 tokens
	agentReplyBytes = 200
)

// fleet writes the turns of coding agents. Sessions draw on the same texts, which
// saves memory; each has its own task, so they share nothing but the tools and the system prompt.
type fleet struct {
	opening      []byte
	steps, turns [][]byte
	answers      [][]string // the reply that each of turns sends back
}

func newFleet() *fleet {
	a := newAuthor()
	f := &fleet{opening: a.opening(500 * kb)}
	step := func(size int) (call, both []byte) {
		id := a.Uint64()
		call = fmt.Appendf(nil, `{"role":"assistant","content":%s,"tool_calls":[{"id":"call_%x","type":"function","function":{"name":"tool_0","arguments":%s}}]}`,
			quote(a.prose(agentReplyBytes)), id, quote(fmt.Sprintf(`{"query": "%s %s", "limit": 20}`, a.word(), a.word())))
		result := a.prose(size*3/4) + a.records(size/4)
		return call, fmt.Appendf(nil, `,%s,{"role":"tool","tool_call_id":"call_%x","content":%s}`, call, id, quote(result))
	}
	for range 251 {
		_, long := step(agentStepBytes/2 + a.IntN(agentStepBytes))
		call, short := step(agentTurnBytes - agentReplyBytes)
		reply := gjson.ParseBytes(call)
		f.steps, f.turns = append(f.steps, long), append(f.turns, short)
		f.answers = append(f.answers, []string{
			`{"content":` + reply.Get("content").Raw + `}`,
			`{"tool_calls":[{"index":0,` + reply.Get("tool_calls.0").Raw[1:] + `]}`,
		})
	}
	return f
}

// request is a session's nth turn, ready for the wire.
func (f *fleet) request(session, n int) []byte {
	// No two sessions take two steps in the same order, or one would pass for a sliding window on the other.
	strides := len(f.steps) - 1
	stride, start := 1+session%strides, session/strides*2*agentSteps
	pick := func(i int) int { return stride * (start + i) % len(f.steps) }
	body := fmt.Appendf(append(make([]byte, 0, 640*kb), f.opening...), `,{"role":"user","content":"Task %d: mend the failing test."}`, session)
	for i := range agentSteps {
		body = append(body, f.steps[pick(i)]...)
	}
	for i := range n {
		body = append(body, f.turns[pick(i)]...)
	}
	return post(append(body, "]}"...), fmt.Sprintf("%s: %d\r\n", mock.AnswerHeader, pick(n)))
}

// A day's sessions, of which so many are live, each end after so many turns.
const dayLive, dayTurns = 800, 25

// writeDay writes the records that capture would for so many turns of agents. Sending
// them through it would take a quarter of an hour, so the hashes are made up.
func writeDay(path string, turns int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	writer, err := format.NewWriter(file, format.Zstd)
	if err != nil {
		return err
	}
	d := newDay()
	for i := 0; i < turns && err == nil; i++ {
		err = writer.Write(d.record(i))
	}
	return errors.Join(err, writer.Close())
}

// forms are some JSON as it is written the first time, and ever after.
type forms struct {
	first, later []byte
	tokens       int
}

func (f *forms) add(layout string, text shape.Text, kept int) {
	short := text
	short.Blocks, short.Abridged = append(text.Blocks[:kept:kept], text.Last()), true
	if len(text.Blocks) <= kept+1 {
		short = text
	}
	f.first, f.later, f.tokens = fmt.Appendf(f.first, layout, text), fmt.Appendf(f.later, layout, short), f.tokens+text.Tokens
}

type day struct {
	*author
	opening  forms
	sessions [dayLive]forms
}

func newDay() *day {
	d := &day{author: newAuthor()}
	before := `{"model":"` + mock.Model + `","stream":true,"tools":[`
	for i := range 30 {
		d.opening.add(before+fmt.Sprintf(`{"type":"function","function":{"name":"n%010x","description":"%%s"}}`, i), d.text(100), 0)
		before = ","
	}
	d.opening.add(`],"messages":[{"role":"system","content":"%s"}`, d.text(2400), 128)
	return d
}

func (d *day) text(tokens int) shape.Text {
	t := shape.Text{Tokens: tokens}
	for shape.BlockStart(len(t.Blocks)) < tokens {
		t.Blocks = append(t.Blocks, d.Uint64())
	}
	return t
}

func (d *day) addStep(s *forms, tokens int) {
	call := fmt.Sprintf("call%05d", bytes.Count(s.later, []byte(`"tool_calls"`))+1)
	s.add(`,{"role":"assistant","content":"%s"`, d.text(50), 0)
	s.add(`,"tool_calls":[{"id":"`+call+`","type":"function","function":{"name":"n0000000000","arguments":"%s"}}]}`, d.text(16), 0)
	s.add(`,{"role":"tool","content":"%s","tool_call_id":"`+call+`"}`, d.text(tokens), 0)
}

func (d *day) record(i int) *format.Record {
	s, opening := &d.sessions[i%dayLive], d.opening.later
	if s.first = bytes.Clone(s.later); i/dayLive%dayTurns == 0 {
		*s, opening = forms{}, d.opening.first
		s.add(`,{"role":"user","content":"%s"}`, d.text(30), 0)
		for range agentSteps {
			d.addStep(s, 1900+d.IntN(3900))
		}
	} else {
		d.addStep(s, 730)
	}
	return &format.Record{
		ID: uuid.Must(uuid.NewV7()), Kind: trace.KindRequest, Clock: trace.ClockRelative, Arrival: int64(i) * 50_000,
		API: "chat", Model: mock.Model, Mode: trace.ModeShape, KeyID: "bench", Outcome: trace.OK, BodyState: trace.BodyComplete,
		PromptTokens: new(d.opening.tokens + s.tokens), OutputTokens: new(scaleChunks), TTFTMillis: new(400.0), E2EMillis: new(2000.0),
		Body: json.RawMessage(bytes.Join([][]byte{opening, s.first, []byte("]}")}, nil)),
	}
}
