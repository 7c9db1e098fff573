package workload

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/filler"
	"github.com/tokentape/tokentape/sanitize"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type records []*format.Record

func (r records) Len() int                         { return len(r) }
func (r records) At(i int) (*format.Record, error) { return r[i], nil }

var testKey = must(sanitize.ParseKey(strings.Repeat("k", 32)))

func (r records) in(mode string) records {
	sanitizer := must(sanitize.New(testKey, mode))
	var out records
	for _, record := range r {
		out = append(out, sanitizer.Record(record))
	}
	return out
}

func say(role string, content any) object { return object{"role": role, "content": content} }

func chat(body object) *format.Record {
	return &format.Record{Kind: trace.KindRequest, API: "chat", Outcome: trace.OK, Body: must(json.Marshal(body))}
}

func counted(tokens int, messages ...object) *format.Record {
	record := chat(object{"messages": messages})
	record.PromptTokens = &tokens
	return record
}

// countWords is a server whose tokens are words, and whose template drops earlier reasoning.
func countWords(body *api.Request) (tokens int, err error) {
	for _, s := range outline(body) {
		if s.kind == kindOldReasoning {
			continue
		}
		if s.text != nil {
			tokens += len(strings.Fields(s.text.Value))
		}
		if s.name != nil {
			tokens += 9
		}
	}
	return tokens + 3 + 4*len(body.Messages), nil
}

// sized is a workload with its sizing for one server.
type sized struct {
	*Workload
	sizing *Sizing
}

func (s sized) Request(i int) *Request { return s.sizing.Request(i) }

func (s sized) All() iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for i := 0; i < s.Len() && yield(s.Request(i)); i++ {
		}
	}
}

// sizeFor calibrates the templates with the counters, in turn.
func sizeFor(w *Workload, counters ...Counter) (s sized, warnings []string) {
	renderings := map[*Template]Rendering{}
	for i, template := range w.Templates {
		rendering, more, err := template.Calibrate(counters[i%len(counters)], 1)
		renderings[template] = must(rendering, err)
		warnings = append(warnings, more...)
	}
	return sized{w, w.SizeFor(renderings)}, warnings
}

// load sizes a trace for that server.
func load(t testing.TB, all records) sized {
	s, _ := sizeFor(must(Load(t.Context(), all)), countWords)
	return s
}

func build(r *Request, v Variant, salting Salting) []byte {
	body, fields, err := r.Body(v, salting)
	return fields.Apply(must(body, err))
}

func tokensSent(r *Request, v Variant) int {
	return must(countWords(must(r.API.Parse(build(r, v, SaltField)))))
}

// traffic makes conversations that share system prompts and tools, with calls,
// reasoning and content parts, counted by countWords.
func traffic(seed uint64, conversations int) (all records) {
	random := rand.New(rand.NewPCG(seed, 0))
	text := func() string { return filler.Text(5+random.IntN(150), random.Uint64()) }
	systems := []object{say("system", text()), say("system", text())}
	var tools []object
	for i := range 3 {
		tools = append(tools, object{"type": "function", "function": object{"name": fmt.Sprint("tool", i), "description": text()}})
	}
	for range conversations {
		history := []object{systems[random.IntN(2)], say("user", text())}[random.IntN(2):]
		offered := tools[:random.IntN(4)]
		for range 1 + random.IntN(5) {
			record := chat(object{"messages": history, "tools": offered})
			record.Arrival = int64(len(all)) * 1e6
			record.PromptTokens = new(must(countWords(must(api.Chat.Parse(record.Body)))))

			reply, next := say("assistant", text()), say("user", text())
			switch random.IntN(4) {
			case 0:
				reply = say("assistant", nil)
				reply["tool_calls"] = []object{{"id": "c", "function": object{"name": "tool0", "arguments": arguments(text())}}}
				next = object{"role": "tool", "tool_call_id": "c", "content": text()}
			case 1:
				reply["reasoning"] = text()
			case 2:
				next = say("user", []object{{"type": "text", "text": text()}, {"type": "text", "text": text()}})
			}
			record.Reply = must(json.Marshal(object{"choices": []object{reply}}))
			all, history = append(all, record), append(history, reply, next)
		}
	}
	return all
}
