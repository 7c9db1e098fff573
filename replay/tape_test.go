package replay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/filler"
	"github.com/tokentape/tokentape/sanitize"
)

const ms = time.Millisecond

type object = map[string]any

// tape makes a trace whose counts and replies are a simulator's.
type tape struct {
	t       *testing.T
	server  *sim.Server
	records []*format.Record
}

func newTape(t *testing.T) *tape {
	p := &tape{t: t, server: sim.New(sim.Config{Instant: true})}
	t.Cleanup(p.server.Close)
	return p
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// words is a text of that many tokens; no two names give the same one.
func words(n int, name ...any) string {
	var seed uint64
	for _, c := range fmt.Sprintln(name...) {
		seed = seed*131 + uint64(c)
	}
	return filler.Text(n, seed)
}

// chat takes the system prompt, which may be empty, and then texts by user and assistant in turn.
func chat(system string, texts ...string) object {
	var messages []object
	if system != "" {
		messages = append(messages, object{"role": "system", "content": system})
	}
	for i, text := range texts {
		messages = append(messages, object{"role": []string{"user", "assistant"}[i%2], "content": text})
	}
	return object{"messages": messages}
}

func with(body, more object) object {
	body = maps.Clone(body)
	maps.Copy(body, more)
	return body
}

// add records a streamed request that took 100 ms, with 4 output tokens unless its body says otherwise.
func (p *tape) add(at time.Duration, body object) *format.Record {
	dialect := api.ByName("chat")
	if body["prompt"] != nil {
		dialect = api.Completions
	}
	body = with(object{"model": sim.DefaultModel, "max_tokens": 4, "stream": true}, body)
	asked := must(json.Marshal(with(body, object{"stream": false, "ignore_eos": true})))
	w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, dialect.Path, bytes.NewReader(asked))
	request.Header.Set("Content-Type", "application/json")
	p.server.ServeHTTP(w, request)
	meter := dialect.NewMeter(w.Code, "application/json")
	meter.KeepText = true
	meter.Feed(w.Body.Bytes(), 0)
	answer := meter.Finish(api.EndClean)
	if answer.Outcome != trace.OK {
		p.t.Fatalf("the simulator refused a request of the trace: %s", w.Body)
	}
	record := &format.Record{
		ID: uuid.NewSHA1(uuid.Nil, fmt.Append(nil, len(p.records))), Kind: trace.KindRequest,
		Arrival: at.Microseconds(), Clock: trace.ClockRelative, API: dialect.Name, Path: dialect.Path, Model: sim.DefaultModel,
		Body: must(json.Marshal(body)), Reply: api.EncodeReply(answer.Choices),
		Status: new(200), Outcome: trace.OK, E2EMillis: new(100.0),
		PromptTokens: answer.Usage.Prompt, OutputTokens: answer.Usage.Output, CachedTokens: answer.Usage.Cached,
	}
	p.records = append(p.records, record)
	return record
}

// arrivals records one short, unrelated request at each time.
func (p *tape) arrivals(times ...time.Duration) *tape {
	for _, at := range times {
		p.add(at, chat("", words(8, "question", len(p.records))))
	}
	return p
}

// copies records n requests at even intervals, cheaply: all are the same.
func (p *tape) copies(n int, every time.Duration) *tape {
	first := p.add(0, object{"prompt": "one two three"})
	for i := 1; i < n; i++ {
		record := *first
		record.ID, record.Arrival = uuid.NewSHA1(uuid.Nil, fmt.Append(nil, i)), (time.Duration(i) * every).Microseconds()
		p.records = append(p.records, &record)
	}
	return p
}

func replyOf(r *format.Record) string { return api.ParseReply(r.Reply)[0].Parts[0].Text.Value }

// converse records a session whose client sends each reply back.
func (p *tape) converse(session, system, opening string, times ...time.Duration) (records []*format.Record) {
	texts := []string{opening}
	for turn, at := range times {
		record := p.add(at, with(chat(system, texts...), object{"max_tokens": 20}))
		record.Session, records = session, append(records, record)
		texts = append(texts, replyOf(record), words(20, session, turn))
	}
	return records
}

// support records sessions a second apart, with one system prompt and turns a minute apart.
func (p *tape) support(sessions, turns int) *tape {
	for s := range sessions {
		var times []time.Duration
		for turn := range turns {
			times = append(times, time.Duration(s)*time.Second+time.Duration(turn)*time.Minute)
		}
		p.converse(fmt.Sprint("user", s), words(systemWords, "system"), words(openingWords, "opening", s), times...)
	}
	return p
}

const systemWords, openingWords = 300, 200

// unanswered makes a record that of a request which got no whole reply.
func unanswered(r *format.Record, outcome string, status int) *format.Record {
	r.Outcome, r.Status, r.Reply = outcome, new(status), nil
	r.PromptTokens, r.OutputTokens, r.CachedTokens = nil, nil, nil
	return r
}

var testKey = sanitize.NewKey()

func (p *tape) save(mode string) []string {
	var file bytes.Buffer
	sanitizer, w := must(sanitize.New(testKey, mode)), must(format.NewWriter(&file, format.JSONL))
	for _, record := range p.records {
		if err := w.Write(sanitizer.Record(record)); err != nil {
			p.t.Fatal(err)
		}
	}
	path := filepath.Join(p.t.TempDir(), "trace.jsonl")
	if err := w.Close(); err != nil {
		p.t.Fatal(err)
	}
	if err := os.WriteFile(path, file.Bytes(), 0o600); err != nil {
		p.t.Fatal(err)
	}
	return []string{path}
}

func (p *tape) shape() []string { return p.save(trace.ModeShape) }
func (p *tape) raw() []string   { return p.save(trace.ModeRaw) }

// promptOf is all the text of a request's body, on either endpoint.
func promptOf(body []byte) string {
	texts := []string{gjson.GetBytes(body, "prompt").String()}
	for _, content := range gjson.GetBytes(body, "messages.#.content").Array() {
		texts = append(texts, content.String())
	}
	return strings.Join(texts, "")
}
