package workload

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// chained is a conversation by previous_response_id, and the same with its history spelled out.
// If it is varied, turns branch, change their instructions, and bring system messages and reasoning.
func chained(seed uint64, turns int, varied bool) (named, spelled records) {
	random := rand.New(rand.NewPCG(seed, 2))
	text := func() string { return filler.Text(10+random.IntN(40), random.Uint64()) }
	sometimes := func() bool { return varied && random.IntN(7) == 0 }
	instructions := text()
	var histories [][]api.Stored
	for turn := range turns {
		input := []object{say("user", text())}
		if turn > 0 && random.IntN(2) == 0 {
			input = []object{{"type": "function_call_output", "call_id": "c", "output": text()}}
		}
		if sometimes() {
			input = append([]object{say("system", text())}, input...)
		}
		if sometimes() {
			input = append(input, object{"type": "reasoning", "content": []object{{"type": "reasoning_text", "text": text()}}},
				say("assistant", text()), object{"type": "function_call_output", "call_id": "d", "output": text()})
		}
		body := object{"instructions": instructions, "input": input, "tools": []object{{"type": "function", "name": "look", "description": "Looks a thing up in the manual."}}}
		var history []api.Stored
		if turn > 0 {
			previous := turn - 1
			if sometimes() {
				previous = random.IntN(turn)
			}
			body["previous_response_id"], history = fmt.Sprint("r", previous), histories[previous]
		}
		reply := api.Message{Role: "assistant", Parts: []api.Part{{Text: api.Text{Value: text()}}}}
		if random.IntN(3) == 0 {
			reply = api.Message{Role: "assistant", Calls: []api.Call{{Name: "look", Arguments: api.Text{Value: arguments(text())}}}}
		}
		record := &format.Record{
			Kind: trace.KindRequest, API: "responses", Outcome: trace.OK, Arrival: int64(turn) * 1e6, ResponseID: fmt.Sprint("r", turn),
			Body: must(json.Marshal(body)), Reply: api.EncodeReply([]api.Message{reply}),
		}
		named = append(named, record)
		if !varied {
			histories = append(histories, nil)
			continue
		}
		whole := *record
		whole.Body = must(api.Inline(record.Body, history))
		record.PromptTokens = new(must(countWords(must(api.Responses.Parse(whole.Body)))))
		whole.PromptTokens = record.PromptTokens
		spelled = append(spelled, &whole)
		histories = append(histories, append(history[:len(history):len(history)], api.Stored{Body: record.Body, Reply: record.Reply}))
	}
	return named, spelled
}

func TestAChainIsItsHistorySpelledOut(t *testing.T) {
	for seed := range uint64(6) {
		named, spelled := chained(seed, 30, true)
		prompts := func(all records) (list []string) {
			w := load(t, all)
			for r := range w.All() {
				list = append(list, fmt.Sprint(r.Messages, " messages of ", tokensSent(r, Variant{}), " tokens, planned as ", r.PromptTokens, " in ", len(r.parts()), " parts"))
			}
			return list
		}
		for name, all := range map[string]records{"raw": named.in(trace.ModeRaw), "shape": named.in(trace.ModeShape), "abridged": named.inFiles(30)} {
			if diff := cmp.Diff(prompts(spelled.in(all[0].Mode)), prompts(all)); diff != "" {
				t.Errorf("seed %d, %s: %s", seed, name, diff)
			}
			if w := load(t, all); w.Sessions != 1 {
				t.Errorf("seed %d, %s: %d sessions", seed, name, w.Sessions)
			}
		}
		if got, want := *load(t, named.in(trace.ModeRaw)).Reuse(), *load(t, spelled.in(trace.ModeRaw)).Reuse(); got != want {
			t.Errorf("seed %d: reuse is %v, want %v", seed, got, want)
		}
	}
}

// tallied counts the records that are read.
type tallied struct {
	records
	reads atomic.Int64
}

func (r *tallied) At(i int) (*format.Record, error) {
	r.reads.Add(1)
	return r.records.At(i)
}

func TestAChainIsReadInProportionToItsLength(t *testing.T) {
	const turns = 300
	named, _ := chained(1, turns, false)
	for name, all := range map[string]records{"raw": named.in(trace.ModeRaw), "shape": named.in(trace.ModeShape), "abridged": named.inFiles(100)} {
		counted := &tallied{records: all}
		w := must(Load(t.Context(), counted))
		if counted.reads.Load() > 2*turns || w.parts.Len() > 2*turns+3 {
			t.Errorf("%s: %d reads and %d parts for %d turns", name, counted.reads.Load(), w.parts.Len(), turns)
		}
		for r := range w.All() {
			if r.Parent != r.Index-1 || r.After != r.Index-1 {
				t.Fatalf("%s: turn %d extends %d and waits for %d", name, r.Index, r.Parent, r.After)
			}
		}
	}
}
