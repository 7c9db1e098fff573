package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const ms = time.Millisecond

type timed struct {
	at   time.Duration
	data string
}

func says(delta string) string { return `{"choices":[{"index":0,"delta":{` + delta + `}}]}` }

func counted(tokens int) string {
	return fmt.Sprintf(`{"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":%d}}`, tokens)
}

const (
	role = `{"choices":[{"delta":{"role":"assistant","content":""}}]}`
	word = `{"choices":[{"delta":{"content":"a"}}]}`
	stop = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
)

func streamMeter() *Meter {
	m := Chat.NewMeter(200, "text/event-stream")
	m.KeepText, m.KeepGaps = true, true
	return m
}

func measure(end Ending, events ...timed) Result {
	m := streamMeter()
	for _, e := range events {
		m.Feed([]byte("data: "+e.data+"\n\n"), e.at)
	}
	return m.Finish(end)
}

func untimed(end Ending, data ...string) Result {
	var events []timed
	for _, d := range data {
		events = append(events, timed{data: d})
	}
	return measure(end, events...)
}

func whole(status int, body string) Result {
	m := Chat.NewMeter(status, "application/json")
	m.KeepText = true
	m.Feed([]byte(body), 5*ms)
	return m.Finish(EndClean)
}

// A text's place in its body is no part of its value.
var byValue = cmp.Comparer(func(a, b Text) bool { return a.Value == b.Value })

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Request{}, Message{}, Tool{}), byValue, neverEncoded, cmp.Comparer(func(a, b *API) bool { return a == b })); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestRoleAndFinishEventsAreNotOutput(t *testing.T) {
	r := measure(EndClean, timed{10 * ms, role}, timed{200 * ms, word}, timed{220 * ms, word}, timed{240 * ms, word},
		timed{245 * ms, stop}, timed{300 * ms, counted(3)}, timed{301 * ms, "[DONE]"})
	same(t, "result", r, Result{
		Outcome: "ok", FinishReason: "stop", Usage: Usage{Prompt: new(100), Output: new(3)},
		Choices:  []Message{{Role: RoleAssistant, Parts: []Part{{Text: Text{Value: "aaa"}}}}},
		Streamed: true, Events: 3, FirstOutput: 200 * ms, LastOutput: 240 * ms, Gaps: []time.Duration{20 * ms, 20 * ms},
		Answered: true, FirstAnswer: 200 * ms, Pace: Pace{Tokens: 2, Time: 40 * ms},
	})
}

func TestUnstreamedReplyHasNoTimes(t *testing.T) {
	same(t, "result", whole(200, `{"id":"r","model":"m","choices":[{"message":{"content":"a"},"finish_reason":"length"}]}`), Result{
		Outcome: "ok", FinishReason: "length", ID: "r", Model: "m",
		Choices: []Message{{Role: RoleAssistant, Parts: []Part{{Text: Text{Value: "a"}}}}},
	})
}

func TestReasoningAndToolCallsAreOutputButNoAnswer(t *testing.T) {
	for _, delta := range []string{
		`"reasoning":"x"`, `"reasoning_content":"x"`, `"reasoning":"x","reasoning_content":"x"`,
		`"tool_calls":[{"index":0,"function":{"name":"f","arguments":"x"}}]`,
	} {
		first, second := timed{100 * ms, says(delta)}, timed{120 * ms, says(delta)}
		r := measure(EndClean, first, second, timed{500 * ms, word}, timed{501 * ms, stop})
		same(t, delta, fmt.Sprintln(r.Outcome, r.FirstOutput, r.Answered, r.FirstAnswer), "ok 100ms true 500ms\n")

		r = measure(EndClean, first, second, timed{501 * ms, stop})
		same(t, delta+" alone", fmt.Sprintln(r.Outcome, r.FirstOutput, r.Answered), "ok 100ms false\n")
		want := Message{Role: RoleAssistant, Reasoning: Text{Value: "xx"}}
		if strings.Contains(delta, "tool") {
			want = Message{Role: RoleAssistant, Calls: []Call{{Name: "f", Arguments: Text{Value: "xx"}}}}
		}
		same(t, delta, r.Choices, []Message{want})
		same(t, "stored reply", ParseReply(EncodeReply(r.Choices)), r.Choices)
	}
}

func TestGapsAreBetweenEventsNotTokens(t *testing.T) {
	three := says(`"content":"a b c"`)
	r := measure(EndClean, timed{100 * ms, word}, timed{130 * ms, three}, timed{160 * ms, three}, timed{161 * ms, stop}, timed{162 * ms, counted(7)})
	same(t, "gaps", r.Gaps, []time.Duration{30 * ms, 30 * ms})
	same(t, "pace", r.Pace, Pace{Tokens: 6, Time: 60 * ms})
	same(t, "gaps of one event", untimed(EndClean, word, stop).Gaps, nil)
}

func TestTokenCountsComeFromTheLastUsage(t *testing.T) {
	var spaces, running []string
	for _, n := range []int{2, 4, 6, 9, 12} {
		spaces = append(spaces, says(`"content":" "`))
		running = append(running, fmt.Sprintf(`{"choices":[{"delta":{"content":" "}}],"usage":{"completion_tokens":%d}}`, n))
	}
	same(t, "final", untimed(EndClean, append(spaces, stop, counted(12))...).Usage.Output, new(12))
	same(t, "running", untimed(EndClean, append(running, `{"choices":[],"usage":null}`)...).Usage.Output, new(12))
	none := untimed(EndClean, append(spaces, stop)...)
	same(t, "none", none.Usage, Usage{})
	same(t, "events of spaces", none.Events, 5)
}

func TestNoCachedTokensDiffersFromUnknown(t *testing.T) {
	for details, want := range map[string]*int{
		`,"prompt_tokens_details":{"cached_tokens":96}`: new(96),
		`,"prompt_tokens_details":{"cached_tokens":0}`:  new(0),
		`,"prompt_tokens_details":{"cached_tokens":-1}`: nil,
		`,"prompt_tokens_details":null`:                 nil,
		``:                                              nil,
	} {
		same(t, details, whole(200, `{"usage":{"prompt_tokens":100`+details+`}}`).Usage.Cached, want)
	}
}

func TestStatus200IsNotSuccess(t *testing.T) {
	const second = `{"choices":[{"index":1,"delta":{"content":"a"}}]}`
	for name, c := range map[string]struct {
		got  Result
		want string
	}{
		"normal":              {untimed(EndClean, word, stop, "[DONE]"), "ok"},
		"error event":         {untimed(EndClean, word, `{"error":{"code":500}}`, "[DONE]"), "stream_error"},
		"old error event":     {untimed(EndClean, `{"object":"error"}`, "[DONE]"), "stream_error"},
		"aborted":             {untimed(EndClean, word, strings.Replace(stop, "stop", "abort", 1)), "stream_error"},
		"only done":           {untimed(EndClean, "[DONE]"), "empty"},
		"no finish":           {untimed(EndClean, word), "truncated"},
		"a choice unfinished": {untimed(EndClean, word, second, stop, "[DONE]"), "truncated"},
		"broken":              {untimed(EndBroken, word, stop), "truncated"},
		"silent":              {untimed(EndTimeout, word), "timeout"},
		"left early":          {untimed(EndCancelled, word), "cancelled"},
		"left at the finish":  {untimed(EndCancelled, word, stop), "ok"},
		"a web page":          {whole(200, "<html>"), "empty"},
		"error body":          {whole(200, `{"error":"x"}`), "stream_error"},
		"refused":             {whole(503, stop), "http_error"},
	} {
		same(t, name, c.got.Outcome, c.want)
	}
}

func TestUnknownFinishReasonIsNotKept(t *testing.T) {
	same(t, "reason", untimed(EndClean, strings.Replace(stop, "stop", "a secret", 1)).FinishReason, "other")
}

func TestStreamReadsTheSameHoweverItIsCut(t *testing.T) {
	stream := ": ping\r\n\r\n" + "data:" + says(`"content":"a b "`) + "\r\n\r\n" + ": ping\n\n" +
		"event: x\ndata: {\"choices\":\ndata: [{\"delta\":{\"content\":\"é 你\"}}]}\n\n" +
		"data: " + stop + "\n\ndata: " + counted(4) + "\r\n\r\ndata: [DONE]\n\n"
	want := Result{
		Outcome: "ok", FinishReason: "stop", Usage: Usage{Prompt: new(100), Output: new(4)},
		Choices:  []Message{{Role: RoleAssistant, Parts: []Part{{Text: Text{Value: "a b é 你"}}}}},
		Streamed: true, Events: 2, FirstOutput: ms, LastOutput: ms, Gaps: []time.Duration{0}, Answered: true, FirstAnswer: ms,
	}
	for _, pieces := range cuts(stream) {
		m := streamMeter()
		for _, piece := range pieces {
			m.Feed([]byte(piece), ms)
		}
		same(t, fmt.Sprint("cut at ", len(pieces[0])), m.Finish(EndClean), want)
	}
}

// cuts returns the text byte by byte, and in two at every offset.
func cuts(text string) [][]string {
	all := [][]string{nil}
	for i := range len(text) {
		all[0] = append(all[0], text[i:i+1])
		all = append(all, []string{text[:i], text[i:]})
	}
	return all
}

func TestErrorBodyIsNotHeld(t *testing.T) {
	m := Chat.NewMeter(400, "text/event-stream")
	for range 20 {
		m.Feed(make([]byte, 1<<20), 0)
	}
	same(t, "bytes held", m.Buffered(), maxErrorBody)
}

func TestReplyBeyondTheLimitLeavesNoPartialText(t *testing.T) {
	m := streamMeter()
	m.Feed([]byte("data: "+word+"\n\n"), 0)
	m.Feed(make([]byte, maxReply+1), 0)
	r := m.Finish(EndClean)
	same(t, "outcome", r.Outcome, "ok")
	same(t, "choices", r.Choices, nil)
}
