//go:build linux

package mock

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

type client struct {
	*testing.T
	net.Conn
	server *Server
	wire   *bufio.Reader
}

func connect(t *testing.T, script Script) client {
	t.Helper()
	s, err := Start(script)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return client{t, conn, s, bufio.NewReader(conn)}
}

func (c client) send(path, headers, body string) io.Reader {
	c.Helper()
	fmt.Fprintf(c, "POST %s HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s", path, headers, len(body), body)
	response, err := http.ReadResponse(c.wire, nil)
	if err != nil {
		c.Fatal(err)
	}
	return response.Body
}

// events reads a stream to its end, and returns what came before [DONE].
func (c client) events(body io.Reader) (events []gjson.Result) {
	c.Helper()
	text, err := io.ReadAll(body)
	stream, ended := strings.CutSuffix(string(text), "\n\ndata: [DONE]\n\n")
	if err != nil || !ended {
		c.Fatalf("the stream is %q, %v", text, err)
	}
	for event := range strings.SplitSeq(stream, "\n\n") {
		data, found := strings.CutPrefix(event, "data: ")
		if !found || !gjson.Valid(data) {
			c.Fatalf("an event is %q", event)
		}
		events = append(events, gjson.Parse(data))
	}
	return events
}

func (c client) await(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatal("never saw " + what)
		}
	}
}

func TestRepliesFollowTheScriptAndAreNumbered(t *testing.T) {
	const first, gap = 5 * time.Millisecond, 2 * time.Millisecond
	c := connect(t, Script{First: first, Gap: gap, AsAsked: true, Numbered: true})
	for i, api := range []struct{ path, text string }{{"/v1/completions", "text"}, {"/v1/chat/completions", "delta.content"}} {
		chunks, began := 3+i, time.Now()
		events := c.events(c.send(api.path, "", fmt.Sprintf(`{"stream": true, "max_tokens": %d, "stream_options": {"include_usage": true}}`, chunks)))
		ended := time.Now()
		if len(events) != chunks+1 {
			t.Fatalf("%s: %d events, want %d and the usage", api.path, len(events), chunks)
		}
		for j, e := range events[:chunks] {
			if e.Get("choices.0."+api.text).Str != Word || (e.Get("choices.0.finish_reason").Str == "length") != (j == chunks-1) {
				t.Errorf("%s: chunk %d is %s", api.path, j, e.Raw)
			}
		}
		if got, want := events[chunks].Get("usage.[prompt_tokens,completion_tokens]").Raw, fmt.Sprintf("[%d,%d]", i+1, chunks); got != want {
			t.Errorf("%s: usage %s, want %s", api.path, got, want)
		}
		r := c.server.Requests()[i]
		if r.Arrived < began.UnixNano() || r.FirstChunk < r.Arrived+int64(first) || ended.UnixNano() < r.Arrived+int64(first+2*gap) || r.MaxTokens != chunks {
			t.Errorf("%s: %+v, for a call from %d to %d", api.path, r, began.UnixNano(), ended.UnixNano())
		}
	}
	if n := c.server.Counts(); n.Arrived != 2 || n.Finished != 2 || n.Chunks != 7 || n.Open() != 0 || c.server.Err() != nil {
		t.Errorf("counts %+v, %v", n, c.server.Err())
	}
}

func TestArrivalLeavesOutTheServersOwnDelay(t *testing.T) {
	c := connect(t, Script{Chunks: 1})
	const body = `{"stream":true}`
	c.await("a stamp from the kernel, which starts to make them a moment after it is asked", func() bool {
		before := c.server.Counts().Unstamped
		c.events(c.send("/v1/completions", "", body))
		return c.server.Counts().Unstamped == before
	})
	c.server.mu.Lock()
	fmt.Fprintf(c, "POST /v1/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	time.Sleep(20 * time.Millisecond)
	arrived, resumed := len(c.server.requests), time.Now().UnixNano()
	c.server.mu.Unlock()
	c.await("the request", func() bool { return c.server.Counts().Arrived > arrived })
	if r := c.server.Requests()[arrived]; r.Arrived > resumed || r.FirstChunk < resumed {
		t.Errorf("%+v, though the server was held until %d", r, resumed)
	}
}

func TestSettingsAreFoundAnywhereInALongBody(t *testing.T) {
	c := connect(t, Script{AsAsked: true})
	settings, long := `"stream":true,"max_completion_tokens":2`, `"text":"`+strings.Repeat("x", 2<<20)+`"`
	for _, fields := range [][]string{{settings, long}, {long, settings}, {long, settings, long}} {
		if events := c.events(c.send("/v1/chat/completions", "", "{"+strings.Join(fields, ",")+"}")); len(events) != 2 {
			t.Errorf("%d events, want 2", len(events))
		}
	}
}

func TestAnswersAreChosenByHeader(t *testing.T) {
	c := connect(t, Script{Answers: [][]string{{`{"content":"a"}`}, {`{"content":"b"}`, `{"content":"c"}`}}})
	events := c.events(c.send("/v1/chat/completions", AnswerHeader+": 1\r\n", `{"stream":true}`))
	if len(events) != 2 || events[1].Get("choices.0.delta.content").Str != "c" {
		t.Errorf("events %v", events)
	}
}

func TestOnlyTheMeasuredPhaseIsCounted(t *testing.T) {
	c := connect(t, Script{Chunks: 2})
	for _, phase := range []string{"probe", "warmup", "prime", "measure"} {
		c.events(c.send("/v1/completions", "X-Tokentape-Phase: "+phase+"\r\n", `{"stream":true}`))
	}
	if n := c.server.Counts(); n.Arrived != 1 || n.Chunks != 2 {
		t.Errorf("counts %+v", n)
	}
}

func TestAnEndlessReplyIsReleasedOrAbandoned(t *testing.T) {
	c := connect(t, Script{Gap: time.Millisecond})
	body := c.send("/v1/completions", "", `{"stream":true}`)
	c.await("five chunks", func() bool { return c.server.Counts().Chunks >= 5 })
	c.server.Release()
	if events, n := c.events(body), c.server.Counts(); len(events) != n.Chunks || n.Finished != 1 {
		t.Errorf("%d events, and counts %+v", len(events), n)
	}
	c.send("/v1/completions", "", `{"stream":true}`)
	c.Close()
	c.await("the hang-up", func() bool { return c.server.Counts().Abandoned == 1 })
}

func TestWhatCannotBeMeasuredIsAFault(t *testing.T) {
	for want, rest := range map[string]string{
		"does not ask for a stream": "Content-Length: 2\r\n\r\n{}",
		"has no Content-Length":     "Transfer-Encoding: chunked\r\n\r\n",
		"longer than it says":       "Content-Length: 1\r\n\r\n{}",
	} {
		c := connect(t, Script{Chunks: 1})
		fmt.Fprint(c, "POST /v1/completions HTTP/1.1\r\n"+rest)
		if c.await("a fault", func() bool { return c.server.Err() != nil }); !strings.Contains(c.server.Err().Error(), want) {
			t.Errorf("%v, want %q", c.server.Err(), want)
		}
	}
}
